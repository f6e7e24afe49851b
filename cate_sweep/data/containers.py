"""MATLAB files and pickled arrays, opened without running anything that they hold."""

import io
import struct
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.disk import damaged
from cate_sweep.data.pickles import load_arrays, only_arrays
from cate_sweep.errors import InputError

MAX_PICKLE_BYTES = 2**28  # A SEED-V file has under 5 MB.


def mat_contents(path: Path) -> dict[str, tuple[tuple[int, ...], str]]:
    """Returns each variable's shape and MATLAB class, without reading its values.

    Raises an InputError if the file is truncated, is in the v7.3 format, or is not a MATLAB file.
    """
    from scipy.io import whosmat

    with path.open("rb") as file:
        header = file.read(128)
        if header.startswith(b"MATLAB 7.3"):
            raise InputError(f"{path}: saved in MATLAB's v7.3 format. Use the file as downloaded, or save it with -v7.")
        if header[126:] != b"IM":
            raise damaged(path, "not a MATLAB file")
        # SciPy lists the first variables of a truncated file without complaint, so add up their lengths.
        while len(tag := file.read(8)) == 8:
            file.seek(struct.unpack("<II", tag)[1], io.SEEK_CUR)
        if file.tell() > path.stat().st_size:
            raise damaged(path, "it ends in the middle of a variable")
    return {name: (shape, kind) for name, shape, kind in whosmat(path)}


def mat_variables(path: Path, names: list[str]) -> dict[str, Any]:
    """Returns these variables of a MATLAB file, as far as it has them."""
    from scipy.io import loadmat

    return loadmat(path, variable_names=names, struct_as_record=False)


def pickled_arrays(path: Path, member: str) -> dict[int, np.ndarray]:
    """Returns the numbered arrays that an .npz member holds as pickle bytes.

    Raises an InputError if the archive is too large, or if the pickle holds anything else.
    """
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_PICKLE_BYTES:
            raise InputError(f"{path}: unpacks to over {MAX_PICKLE_BYTES >> 20} MB. Use the file as downloaded.")
        content = io.BytesIO(archive.read(f"{member}.npy"))
    try:
        payload = np.load(content, allow_pickle=False).tobytes()
    except ValueError as error:
        raise only_arrays(path, "Python objects") from error
    arrays = load_arrays(path, io.BytesIO(payload))
    if not (isinstance(arrays, dict) and all(isinstance(key, int) for key in arrays)):
        raise only_arrays(path, "something other than numbered arrays of numbers")
    return arrays

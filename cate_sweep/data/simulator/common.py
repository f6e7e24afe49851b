"""What the simulated corpora share."""

import pickle
import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from cate_sweep.data.disk import MARKER
from cate_sweep.files import atomic


def generator(*key: object) -> np.random.Generator:
    """Returns random numbers that depend on the key alone, so that a file is the same whatever else is simulated."""
    return np.random.default_rng([zlib.crc32(str(item).encode()) for item in key])


def write_mat(path: Path, variables: Mapping[str, object]) -> None:
    """Writes a MATLAB file that is marked as simulated."""
    from scipy.io import savemat

    with atomic(path) as draft:
        savemat(draft, {MARKER: 1, **variables})


def write_pickle(path: Path, value: np.ndarray | dict[str, np.ndarray]) -> None:
    """Writes a pickle as Python 2 did, which today's `pickle` cannot. It starts with the marker, and discards it."""
    with atomic(path) as draft, draft.open("wb") as file:
        file.writelines([pickle.PROTO, b"\x02", *_pickled(MARKER), pickle.POP, *_pickled(value), pickle.STOP])


def _pickled(value: object) -> Iterator[bytes]:
    """Yields the instructions that build a value. Python 2 wrote text and bytes alike."""
    if isinstance(value, str | bytes):
        content = value.encode() if isinstance(value, str) else value
        yield from (pickle.BINSTRING, struct.pack("<i", len(content)), content)
    elif isinstance(value, dict):
        yield pickle.MARK
        for key, each in value.items():
            yield from (*_pickled(key), *_pickled(each))
        yield pickle.DICT
    elif isinstance(value, np.ndarray):
        yield b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR"  # an empty array
        yield b"(I1\n(" + b"".join(b"I%d\n" % length for length in value.shape) + b"t"  # whose state is its shape,
        yield b"cnumpy\ndtype\n(S'f8'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\n"  # float64 in C order,
        yield from (*_pickled(value.astype("<f8", copy=False).tobytes()), pickle.TUPLE, pickle.BUILD)  # and its bytes

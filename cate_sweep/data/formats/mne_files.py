"""Opens a recording with the right one of MNE's readers, and explains the failure where none can read it."""

import os
import re
import threading
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.disk import damaged
from cate_sweep.data.formats.mne_objects import convert
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.data.recording import Recording
from cate_sweep.errors import InputError

_FORMATS = (
    "EDF, BDF, GDF, BrainVision (.vhdr), EEGLAB (.set), FIF, Neuroscan and ANT (.cnt), EGI (.mff, .raw), Curry, "
    "Nihon Kohden, Nicolet, Persyst, XDF, and text exports of headsets (.csv, .txt)"
)
_CURRY = (".dap", ".rs3", ".cdt", ".dpa", ".cef")
# Warnings of MNE's that say nothing about the data, or that the readers here make untrue.
_IDLE_WARNINGS = r"naming conventions|names are not unique|meas date|head radius|channel positions|will be dropped as"
_EDF_WARNINGS = r"annotation\(s\)|mixed sampling frequencies"
_one_reader = threading.Lock()  # warnings and MNE's log level are global


@contextmanager
def mne_warnings(path: Path) -> Iterator[list[str]]:
    """Yields a list that afterwards holds MNE's warnings as notes. MNE prints nothing meanwhile.

    Only one thread at a time can be inside the block.
    """
    import mne

    notes: list[str] = []
    with _one_reader, warnings.catch_warnings(record=True) as caught, mne.use_log_level("warning"):
        warnings.simplefilter("always")
        yield notes
    idle = f"{_IDLE_WARNINGS}|{_EDF_WARNINGS}" if path.suffix.lower() in (".edf", ".bdf") else _IDLE_WARNINGS
    texts = [" ".join(str(each.message).split()) for each in caught if each.category is RuntimeWarning]
    notes += [f"{path}: MNE warns: {text}" for text in dict.fromkeys(texts) if not re.search(idle, text, re.IGNORECASE)]


def read_with_mne(path: Path, options: FileOptions, not_eeg: Collection[str] = ()) -> Recording:
    """Reads a continuous or epoched file. `not_eeg` names channels that are known not to be EEG."""
    eeg, suffix = _open(path), path.suffix.lower()
    stored_volts: Any = 1.0 if suffix in (".fif", ".gz") else 1e-6
    if suffix in (".vhdr", ".ahdr"):
        stored_volts = np.array([channel["range"] for channel in eeg.info["chs"]])
        promised = re.search(rb"(?im)^DataPoints\s*=\s*(\d+)", path.read_bytes())
        if promised and int(promised[1]) > eeg.n_times:
            raise damaged(path, f"its header promises {int(promised[1]):,} samples, but it holds {eeg.n_times:,}")
    return convert(eeg, str(path), options, stored_volts, not_eeg)


def named_in_header(path: Path) -> list[Path]:
    """Returns the files of samples and of markers that a BrainVision header names."""
    names = re.findall(rb"(?im)^(?:Data|Marker)File\s*=(.*)", path.read_bytes())
    return [path.parent / os.fsdecode(name.strip()) for name in names]


def require(path: Path, *packages: str) -> None:
    """Refuses a file whose format needs a package that is not installed."""
    if missing := " ".join(package for package in packages if not find_spec(package)):
        raise InputError(f"{path}: this format needs a package that is not installed. Run: pip install {missing}")


def _open(path: Path) -> Any:
    """Returns the file as a Raw or an Epochs. Raises an InputError for an unsupported format or a missing package."""
    import mne

    suffix = path.suffix.lower()
    start = b"" if path.is_dir() else _start_of(path)
    if suffix == ".fif" or path.name.lower().endswith(".fif.gz"):
        return _open_fif(path)
    if suffix == ".set":
        return _open_eeglab(path, start)
    if suffix == ".cnt":
        return _open_cnt(path, start)
    if suffix == ".raw":
        return mne.io.read_raw_egi(path)
    if suffix == ".data":
        return mne.io.read_raw_nicolet(path, ch_type="eeg")
    if suffix in (".eeg", ".dat", ".vmrk", ".fdt"):
        for header in (path.with_suffix(".vhdr"), path.with_suffix(".set"), path.with_suffix(".lay")):
            if header.exists():
                raise InputError(f"{path}: is only a part of a recording. List its header, {header.name}, instead.")
    if suffix in (".vhdr", ".ahdr"):
        for named in named_in_header(path)[:1]:
            if not named.exists():
                raise InputError(
                    f"{path}: names the file {named.name}, which is not beside it. If the files were renamed, "
                    "correct DataFile and MarkerFile in this header."
                )
    elif suffix == ".mff":
        require(path, "mffpy", "defusedxml")
    elif suffix == ".nedf":
        require(path, "defusedxml")
    elif suffix in _CURRY or (suffix == ".dat" and path.with_suffix(".dap").exists()):
        require(path, "curryreader")
    elif suffix in (".mat", ".npy", ".npz"):
        raise InputError(f"{path}: arrays are no recording. Give an .npz file as 'arrays', or write a 'reader'.")
    try:
        return mne.io.read_raw(path)
    except (ValueError, RuntimeError) as error:
        if re.match("Unsupported file type|Could not read file using any", str(error)):
            raise InputError(f"{path}: is in none of the formats that are read: {_FORMATS}.") from error
        if package := re.search(r"the (\w+) module is needed", str(error)):
            require(path, package[1])
        raise


def _start_of(path: Path) -> bytes:
    """Returns the first 16 bytes of a file."""
    with path.open("rb") as file:
        return file.read(16)


def _open_fif(path: Path) -> Any:
    """Returns a FIF file's Raw, or else its Epochs. Raises an InputError if its name says that it holds neither."""
    import mne

    if re.search(r"[-_](eve|ave|ica|cov|annot)\.fif", path.name):
        raise InputError(f"{path}: holds neither a recording nor epochs. List the file of raw EEG instead.")
    try:
        return mne.io.read_raw_fif(path)
    except ValueError as error:
        if "No raw data" not in str(error):
            raise
    return mne.read_epochs(path)


def _open_eeglab(path: Path, start: bytes) -> Any:
    """Returns an EEGLAB file's Raw, or else its Epochs. `start` is the file's first bytes."""
    import mne

    if start.startswith(b"MATLAB 7.3"):
        require(path, "pymatreader")
    try:
        return mne.io.read_raw_eeglab(path)
    except TypeError as error:
        if "number of trials" not in str(error):
            raise
    return mne.read_epochs_eeglab(path)


def _open_cnt(path: Path, start: bytes) -> Any:
    """Returns the Raw of a Neuroscan or an ANT file, which share a suffix and are told apart by their `start`.

    Raises an InputError if the width of a Neuroscan file's samples is unknown.
    """
    import mne

    if start.startswith((b"RIFF", b"RF64")):
        require(path, "antio")
        return mne.io.read_raw_ant(path)
    try:
        return mne.io.read_raw_cnt(path)
    except (ValueError, RuntimeError) as error:
        if "data_format" not in str(error):
            raise
        raise InputError(
            f"{path}: its header does not tell the sample width, 16 or 32 bits. Open it with "
            "mne.io.read_raw_cnt(file, data_format='int16' or 'int32'), check the signal, and save it as FIF."
        ) from error

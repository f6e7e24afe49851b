"""Reads one recording in any format, with the files that belong to it."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cate_sweep.data.cache import cached
from cate_sweep.data.channels import canonical
from cate_sweep.data.disk import is_marked, reading
from cate_sweep.data.formats.edf import read_edf
from cate_sweep.data.formats.mne_files import mne_warnings, named_in_header, read_with_mne
from cate_sweep.data.formats.mne_objects import with_annotations
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.data.formats.sidecars import Sidecars, read_channels, read_events, sidecars_beside
from cate_sweep.data.formats.streams import read_headset, read_xdf
from cate_sweep.data.recording import Recording
from cate_sweep.data.threads import in_threads

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_SELF_CONTAINED = (".edf", ".bdf", ".gdf", ".cnt", ".xdf", ".xdfz", ".raw", *TEXT_SUFFIXES)


def read_files(files: Sequence[tuple[Path, FileOptions, Sidecars | None]]) -> Iterator[Recording]:
    """Yields `read_file` of each file, in order. One file is measured and stored while the next is read."""
    sizes = [_size(path) for path, _, _ in files]
    return in_threads(lambda file: read_file(*file), files, 2 * max(sizes, default=0))  # 16 bits become 32


def read_file(path: Path, options: FileOptions, sidecars: Sidecars | None = None) -> Recording:
    """Returns the recording in a file, from the cache if it is unchanged. By default, sidecars are found by name."""
    sidecars = sidecars or sidecars_beside(path)
    with reading(path):
        parts = [*_other_parts(path), *filter(None, sidecars)]
    return cached(_read, path, options, sidecars, also=parts)


def _read(path: Path, options: FileOptions, sidecars: Sidecars) -> Recording:
    """Reads a file with the reader for its suffix, and adds what its sidecars say and MNE's warnings."""
    suffix = path.suffix.lower()
    not_eeg, bad = read_channels(sidecars.channels) if sidecars.channels else ([], [])
    with mne_warnings(path) as warnings:
        if suffix in TEXT_SUFFIXES:
            recording = read_headset(path, options)
        elif suffix in (".xdf", ".xdfz"):
            recording = read_xdf(path, options)
        elif suffix in (".edf", ".bdf"):
            recording = read_edf(path, options, not_eeg)
        else:
            recording = read_with_mne(path, options, not_eeg)
        if sidecars.events and not recording.is_epoched:
            with reading(sidecars.events):
                recording = with_annotations(recording, read_events(sidecars.events, path, recording.sfreq))
    marked = {spelling for name in bad for spelling in (canonical(name), f"#{name.upper()}")}
    marked.update(recording.bad_channels)
    return replace(
        recording,
        bad_channels=tuple(name for name in (*recording.channels, *recording.ears) if name in marked),
        simulated=path.is_file() and is_marked(path),
        notes=(*recording.notes, *warnings),
    )


def _size(path: Path) -> int:
    """Returns the bytes of a recording's file and of the other files that hold a part of it."""
    with reading(path):
        return sum(part.stat().st_size for part in (path, *_other_parts(path)))


def _other_parts(path: Path) -> list[Path]:
    """Returns the other files that hold a part of this recording, as the .eeg and .vmrk beside a .vhdr do."""
    suffix = path.suffix.lower()
    if suffix in _SELF_CONTAINED:
        return []
    if path.is_dir():
        files = sorted(path.rglob("*"))
    elif suffix in (".vhdr", ".ahdr"):
        files = [*named_in_header(path), path.with_suffix(".vmrk")]
    elif suffix == ".fif":
        files = []  # MNE splits a recording of over 2 GB into NAME.fif, NAME-1.fif and so on
        while (part := path.with_stem(f"{path.stem}-{len(files) + 1}")).exists():
            files.append(part)
    else:
        files = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*"))
    return [file for file in files if file.is_file()]

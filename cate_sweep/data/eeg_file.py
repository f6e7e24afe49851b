"""Opens a recording in any format that MNE reads."""

import glob
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.cache import cached
from cate_sweep.data.disk import damaged
from cate_sweep.errors import InputError

MAX_SAMPLES = 10**9  # over all channels: four hours of 64 channels at 1 kHz
_SELF_CONTAINED = (".edf", ".bdf", ".gdf", ".cnt")


def open_raw(path: Path) -> Any:
    """MNE's Raw, with its samples still on disk."""
    import mne

    raw = mne.io.read_raw(path, verbose="error")
    if raw.n_times * len(raw.ch_names) > MAX_SAMPLES:
        raise InputError(f"{path}: has over {MAX_SAMPLES:,} samples. Resample it, or split it into shorter files.")
    if path.suffix.lower() in (".edf", ".bdf"):
        # MNE reads what is left of a truncated file.
        with path.open("rb") as file:
            header = file.read(252).replace(b"\0", b" ")
        promised, found = float(header[236:244]) * float(header[244:252]), raw.n_times / raw.info["sfreq"]
        if promised > found + 0.5 / raw.info["sfreq"]:
            raise damaged(path, f"its header promises {promised:g} s, but it holds {found:g} s")
    return raw


def microvolts(raw: Any, picks: list[int]) -> np.ndarray:
    x = raw.get_data(picks, verbose="error")
    x *= 1e6
    return x


def events_in(raw: Any) -> list[tuple[int, str]]:
    """The sample and name of each annotation, and of each pulse on a trigger channel, in order."""
    import mne

    notes = raw.annotations
    samples = np.rint((notes.onset - raw.first_time) * raw.info["sfreq"])
    events = {(int(sample), name.strip()) for sample, name in zip(samples, notes.description, strict=True)}
    if "stim" in raw.get_channel_types():
        # Above its 16 trigger lines, a BioSemi status channel reports on the amplifier.
        mask = 0xFFFF if Path(raw.filenames[0]).suffix.lower() == ".bdf" else None
        pulses = mne.find_events(
            raw, consecutive=True, shortest_event=1, mask=mask, initial_event=True, verbose="error"
        )
        events |= {(int(sample - raw.first_samp), str(code)) for sample, _, code in pulses}
    return sorted(events)


def companions(path: Path) -> list[Path]:
    """Other files that hold a part of this recording, as the .eeg and .vmrk beside a .vhdr do."""
    if path.suffix.lower() in _SELF_CONTAINED:
        return []
    files = sorted(path.rglob("*")) if path.is_dir() else map(Path, cached(_named_by, path))
    return [file for file in files if file.is_file()]


def _named_by(path: Path) -> list[str]:
    files = [*open_raw(path).filenames, *path.parent.glob(f"{glob.escape(path.stem)}.*")]
    if path.suffix.lower() in (".vhdr", ".ahdr"):
        markers = re.findall(rb"(?im)^MarkerFile\s*=(.*)", path.read_bytes())
        files += [path.parent / os.fsdecode(name.strip()) for name in markers]
    return sorted({str(Path(file).absolute()) for file in files if file})

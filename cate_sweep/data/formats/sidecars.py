"""The files beside a recording that hold its events, and the types and status of its channels."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cate_sweep.data.formats.table import MISSING, open_table
from cate_sweep.data.recording import Event


class Sidecars(NamedTuple):
    """The files that belong to one recording, where it has them."""

    events: Path | None = None  # MNE's -eve.fif, or BIDS's _events.tsv
    channels: Path | None = None  # BIDS's _channels.tsv


def sidecars_beside(path: Path) -> Sidecars:
    """Finds sidecars by name: run1_raw.fif has run1-eve.fif, and sub-01_eeg.edf has sub-01_events.tsv."""
    whole = Path(path.name.removesuffix(".gz")).stem
    stems = whole, re.sub(r"[-_](raw|eeg)$", "", whole)

    def first(*endings: str) -> Path | None:
        candidates = (path.with_name(stem + ending) for stem in stems for ending in endings)
        return next(filter(Path.is_file, candidates), None)

    return Sidecars(first("-eve.fif", "_eve.fif", "_events.tsv"), first("_channels.tsv"))


def read_events(file: Path, recording: Path, sfreq: float) -> list[Event]:
    """Returns the events in a sidecar. A row of a BIDS table gives one named by `trial_type`, and one by `value`."""
    if file.suffix == ".tsv":
        return list(_bids_events(file))
    import mne

    # MNE counts samples from the start of the acquisition, which a FIF file may have been cropped from.
    first = mne.io.read_raw_fif(recording).first_samp if ".fif" in recording.suffixes else 0
    return [Event((sample - first) / sfreq, str(code)) for sample, _, code in mne.read_events(file).tolist()]


def read_channels(file: Path) -> tuple[list[str], list[str]]:
    """Returns the channels that a BIDS table says are not EEG, and those that it marks bad."""
    table = open_table(file, lambda header: "name" in header, "'name' and 'type'")
    rows = [dict(zip(table.header, map(str.strip, cells), strict=False)) for _, cells in table.rows]
    not_eeg = [row["name"] for row in rows if row.get("type", "").upper() not in ("EEG", "N/A", "")]
    return not_eeg, [row["name"] for row in rows if row.get("status", "").lower() == "bad"]


def _bids_events(file: Path) -> Iterator[Event]:
    """Yields an event for each row's `trial_type` and `value`. Rows without an onset are skipped.

    Raises an InputError if an onset or a duration is not a number.
    """
    table = open_table(file, lambda header: "onset" in header, "'onset' and 'trial_type'")
    for number, cells in table.rows:
        stripped = zip(table.header, map(str.strip, cells), strict=False)
        row = {column: cell for column, cell in stripped if cell and cell not in MISSING}
        if "onset" not in row:
            continue
        try:
            onset, duration = float(row["onset"]), float(row.get("duration", 0))
        except ValueError:
            raise table.fault(number, "'onset' and 'duration' should be seconds, such as 2.5.") from None
        names = {row.get("trial_type"), re.sub(r"\.0+$", "", row.get("value", ""))}
        yield from (Event(onset, name, duration) for name in names if name)

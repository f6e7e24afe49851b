"""Recordings whose samples each have a time stamp: XDF files, and the text exports of headsets."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.channels import TRIGGER, canonical, choose_channels, is_electrode
from cate_sweep.data.disk import damaged
from cate_sweep.data.formats.mne_files import require
from cate_sweep.data.formats.mne_objects import with_annotations
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.data.formats.table import open_table
from cate_sweep.data.formats.triggers import trigger_channels, trigger_events
from cate_sweep.data.recording import Event, Recording, Segment
from cate_sweep.data.units import MICROVOLTS, unit_named
from cate_sweep.errors import InputError

_GAP_SECONDS = 0.25  # Wireless samples arrive in bursts, so only a longer wait than this counts as lost samples.


def read_xdf(path: Path, options: FileOptions) -> Recording:
    """Reads the one EEG stream of an XDF file, with the events of all its marker streams.

    Raises an InputError unless there is exactly one EEG stream. Markers that lie outside the EEG are left out with a
    note.
    """
    require(path, "pyxdf")
    streams = _load_xdf(path)
    regular = [each for each in streams if float(_field(each["info"], "nominal_srate") or 0)]
    found = [each for each in regular if _field(each["info"], "type").upper() == "EEG" and len(each["time_stamps"])]
    if len(found) != 1:
        listed = ", ".join(f"{_field(each['info'], 'name')} ({_field(each['info'], 'type')})" for each in streams)
        raise InputError(
            f"{path}: holds {len(found)} streams of type EEG, and one is needed. Its streams: {listed or 'none'}."
        )
    info, stamps, x = found[0]["info"], found[0]["time_stamps"], found[0]["time_series"].T
    sfreq = float(_field(info, "nominal_srate"))
    described = (_field(_field(info, "desc"), "channels") or {}).get("channel", [])
    described = described if len(described) == len(x) else [{}] * len(x)
    names = [_field(each, "label") or f"Ch{at}" for at, each in enumerate(described, 1)]
    others = {at for at, each in enumerate(described) if _field(each, "type").upper() not in ("", "EEG")}
    triggers = trigger_channels(path, names, [], options.stim_channel)
    choice = choose_channels(path, names, others.union(triggers), options.eeg_channels)
    units = [options.units or unit_named(_field(described[at], "unit")) or "uV" for at in choice.kept]
    pulses, notes = trigger_events(path, {names[at]: x[at] for at in triggers}, sfreq)
    markers = []
    for stream in (each for each in streams if not any(each is other for other in regular)):
        for time, values in zip(stream["time_stamps"], stream["time_series"], strict=True):
            name, after = _marker_name(values[0]), min(int(np.searchsorted(stamps, time)), len(stamps) - 1)
            nearest = min((max(after - 1, 0), after), key=lambda sample: abs(stamps[sample] - time))
            if abs(stamps[nearest] - time) < _GAP_SECONDS / 2:
                markers.append(Event(nearest / sfreq, name))
            else:
                notes.append(f"{path}: left out the event '{name}' at {time - stamps[0]:g} s, where it has no EEG.")
    scaled = x[list(choice.kept)] * np.array([MICROVOLTS[unit] for unit in units])[:, None]
    recording = Recording.of_channels(scaled, sfreq, choice, name=str(path), events=tuple(pulses), notes=notes)
    recording = replace(recording, segments=_segments(stamps, sfreq), units_stated=bool(options.units))
    return with_annotations(recording, markers)


def read_headset(path: Path, options: FileOptions) -> Recording:
    """Reads a table with a row for each sample and a column for each channel, as Muse and OpenBCI tools write it.

    Raises an InputError if it has no samples, if a channel is not numeric, or if its rate is unknown.
    """
    import pandas as pd

    table = open_table(path, _is_headset_header, "of EEG channels, such as TP9 and AF7, or EXG Channel 0")
    frame = pd.read_csv(
        path, sep=table.separator, skiprows=table.header_row - 1, skipinitialspace=True, index_col=False
    ).rename(columns=str.strip)
    columns = list(frame.columns)
    # Mind Monitor also writes band powers for each electrode. OpenBCI's EXG channels are its EEG.
    raw_only = any(name.upper().startswith("RAW_") for name in columns)
    names = [re.sub(r"(?i)^RAW_|^EXG (?=Channel)", "", name) for name in columns]
    triggers = trigger_channels(path, columns, [], options.stim_channel)
    others = {at for at, name in enumerate(columns) if raw_only and not name.upper().startswith("RAW_")}
    others |= {at for at, name in enumerate(columns) if name.startswith("Unnamed:")}
    choice = choose_channels(path, names, others.union(triggers), options.eeg_channels)
    frame = frame[frame.iloc[:, list(choice.kept)].notna().any(axis=1)]  # other rows only report a blink or the like
    for at in choice.kept:
        if not pd.api.types.is_numeric_dtype(frame.iloc[:, at]):
            raise InputError(f"{path}: the column '{columns[at]}' should hold numbers, with a decimal point.")
    if len(frame) < 2:
        raise InputError(f"{path}: has no samples below its header. Leave it out.")
    stamps = _stamps(frame)
    sfreq = _rate(path, options.sfreq, stamps)
    coded = {at for at in triggers if pd.api.types.is_numeric_dtype(frame.iloc[:, at])}
    pulses, notes = trigger_events(path, {columns[at]: frame.iloc[:, at].to_numpy(float) for at in coded}, sfreq)
    markers = []
    for at in set(triggers) - coded:
        texts = frame.iloc[:, at].fillna("").astype(str).str.strip().tolist()
        changes = [(row, text) for row, (before, text) in enumerate(pairwise(["", *texts])) if text != before]
        markers += [Event(row / sfreq, text) for row, text in changes if text not in ("", "0")]
    x = frame.iloc[:, list(choice.kept)].to_numpy(float).T * MICROVOLTS[options.units or "uV"]
    recording = Recording.of_channels(x, sfreq, choice, name=str(path), events=tuple(pulses), notes=notes)
    segments = () if stamps is None else _segments(stamps, sfreq)
    return with_annotations(replace(recording, segments=segments, units_stated=bool(options.units)), markers)


def _load_xdf(path: Path) -> list[dict[str, Any]]:
    """Returns the file's streams. Raises an InputError if pyxdf logs an error, as it does for a truncated file."""
    import pyxdf

    errors: list[str] = []

    def keep_errors(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return False

    logger = logging.getLogger("pyxdf.pyxdf")
    logger.addFilter(keep_errors)
    try:
        # By default, pyxdf smooths the time stamps across up to a second of lost samples.
        limits = {"jitter_break_threshold_seconds": _GAP_SECONDS, "jitter_break_threshold_samples": 2}
        streams, _ = pyxdf.load_xdf(str(path), **limits)
    finally:
        logger.removeFilter(keep_errors)
    if errors:
        raise damaged(path, errors[0])
    return streams


def _field(node: Any, name: str) -> Any:
    """Returns a child of an XML node as pyxdf gives it, or "" if there is none."""
    return ((node or {}).get(name) or [""])[0] or ""


def _marker_name(value: Any) -> str:
    """Returns a marker's text or number as the name of an event."""
    return value.strip() if isinstance(value, str) else f"{value:.10g}"


def _is_headset_header(header: Sequence[str]) -> bool:
    """Returns whether a row holds only column names, of which one is an electrode, a trigger or a time."""
    names = [canonical(re.sub(r"^raw_|^exg (?=channel)", "", name)) for name in header]
    is_words = len(header) > 1 and not any(re.fullmatch(r"[-+.\de]+", name) or name.startswith("%") for name in header)
    return is_words and any(is_electrode(name) or TRIGGER.search(name) or "TIME" in name for name in names)


def _stamps(frame: Any) -> np.ndarray | None:
    """Returns each row's time in seconds, if a column gives it."""
    import pandas as pd

    name = next((name for name in frame.columns if re.fullmatch(r"(?i)time(stamps?)?", name)), None)
    if name is None:
        return None
    column = frame[name]
    if not pd.api.types.is_numeric_dtype(column):
        times = pd.to_datetime(column, errors="coerce", format="ISO8601")
        column = (times - times.iloc[0]).dt.total_seconds()
    stamps = column.to_numpy(float)
    # Only a clock in seconds gives a rate that EEG can have.
    return stamps if np.isfinite(stamps).all() and 0 < stamps[-1] - stamps[0] < len(stamps) / 20 else None


def _rate(path: Path, stated: float | None, stamps: np.ndarray | None) -> float:
    """Returns the rate that the user or an OpenBCI header states. Time stamps are too rough to give it.

    The header comes first. Raises an InputError if neither states it, or if the user's rate is over 10% off the time
    stamps.
    """
    with path.open("rb") as file:
        in_header = re.search(rb"%\s*Sample Rate\s*=\s*([\d.]+)", file.read(1000))
    sfreq = float(in_header[1]) if in_header else stated
    seen = None
    if stamps is not None:
        steps = np.diff(stamps)
        steps = steps[steps < _GAP_SECONDS]
        seen = len(steps) / steps.sum() if steps.sum() > 1 else None
    hint = f" Its time stamps suggest about {seen:.0f} Hz." if seen else ""
    if sfreq is None:
        raise InputError(f"{path}: does not state its sampling rate. Add it to the dataset, as in sfreq: 256.{hint}")
    if seen and not in_header and abs(seen / sfreq - 1) > 0.1:
        raise InputError(f"{path}: 'sfreq' is {sfreq:g} Hz, but that does not fit the file.{hint} Correct 'sfreq'.")
    return sfreq


def _segments(stamps: np.ndarray, sfreq: float) -> tuple[Segment, ...]:
    """Returns the runs of samples between the gaps in their time stamps."""
    edges = [0, *(np.flatnonzero(np.diff(stamps) > _GAP_SECONDS + 1 / sfreq) + 1).tolist(), len(stamps)]
    # A clock that runs slow must not make two segments seem to overlap.
    return tuple(Segment(a, b, max(float(stamps[a] - stamps[0]), a / sfreq)) for a, b in pairwise(edges))

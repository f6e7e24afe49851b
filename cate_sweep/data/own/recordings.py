"""A table of recordings, and each recording in it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cate_sweep.data.assemble import assign, choose_sessions
from cate_sweep.data.cache import cached
from cate_sweep.data.corpus import Corpus, Signal
from cate_sweep.data.disk import is_marked, reading
from cate_sweep.data.eeg_file import companions, events_in, microvolts, open_raw
from cate_sweep.data.own.channels import scalp_channels
from cate_sweep.data.own.table import open_text
from cate_sweep.data.signals import in_microvolts, windowed
from cate_sweep.errors import InputError, suggest

if TYPE_CHECKING:
    from cate_sweep.space.datasets import Dataset

MAX_RECORDINGS = 100_000


@dataclass(frozen=True)
class _Listed:
    path: Path
    subject: str
    session: int
    label: str


def read(name: str, path: Path, dataset: "Dataset", sessions: Sequence[int] | None, signal: Signal) -> list[Corpus]:
    with reading(path):
        listed = _list(path)
    wanted = choose_sessions(name, sessions, (entry.session for entry in listed))
    parts = []
    for entry in (entry for entry in listed if entry.session in wanted):
        part = assign(read_one(entry.path, dataset, signal), subject=entry.subject, session=entry.session)
        if not dataset.events:
            part = assign(part, label=entry.label)
        elif entry.label:
            part = replace(part, notes=(*part.notes, f"{path}: 'events' name the classes, so 'label' is not used."))
        parts.append(part)
    found = {label for part in parts for label in part.classes}
    if missing := [event for event in dataset.events or () if event not in found]:
        scope = f" of session {', '.join(map(str, sorted(wanted)))}" if sessions else ""
        others = sorted({event for _, event in events_in(open_raw(Path(parts[0].name)))})
        raise InputError(f"{path}: no recording{scope} has the event '{missing[0]}'. {suggest(missing[0], others)}")
    return parts


def read_one(path: Path, dataset: "Dataset", signal: Signal) -> Corpus:
    seconds = dataset.window or (dataset.clip[1] - dataset.clip[0] if dataset.clip else 1.0)
    return cached(_recording, path, signal, seconds, dataset.events, dataset.clip, also=companions(path))


def _list(path: Path) -> list[_Listed]:
    table = open_text(path, lambda header: {"file", "subject"} <= set(header), "'file' and 'subject'")
    columns, rows = table.columns(("file", "subject", "session", "label")), []
    for row in table.rows:
        rows.append(row)
        if len(rows) > MAX_RECORDINGS:
            raise InputError(f"{path}: lists over {MAX_RECORDINGS:,} recordings. Split it into several datasets.")
    if not rows:
        raise InputError(f"{path}: lists no recordings. Add a row for each file.")
    if "label" in columns and not any(cells[columns["label"]].strip() for _, cells in rows):
        del columns["label"]
    listed: dict[int, _Listed] = {}
    rows_by_file: dict[Path, int] = {}
    for number, cells in rows:
        named = table.cells(number, cells, columns)
        file = path.absolute().parent / Path(named["file"].replace("\\", "/")).expanduser()
        if not file.exists():
            raise table.fault(number, f"there is no file {file}. Paths are relative to the table's folder.")
        if (first := rows_by_file.setdefault(file.resolve(), number)) != number:
            raise table.fault(number, f"{named['file']} is already listed in row {first}. List each recording once.")
        session = table.session(number, named.get("session", "1"))
        listed[number] = _Listed(file, named["subject"], session, named.get("label", ""))
    for column in ("subject", "label"):
        table.refuse_lookalikes(column, {getattr(entry, column): number for number, entry in listed.items()})
    return list(listed.values())


def _recording(
    path: Path, signal: Signal, seconds: float, events: tuple[str, ...] | None, span: tuple[float, float] | None
) -> Corpus:
    raw = open_raw(path)
    rate, channels = raw.info["sfreq"], _channels(path, raw)
    x, notes = in_microvolts(path, microvolts(raw, list(channels)))
    if flat := [name for name, channel in zip(channels.values(), x, strict=True) if np.ptp(channel) == 0]:
        notes.append(f"{path}: no signal on {', '.join(flat)}.")
    if any(name.upper().startswith("BAD") for name in raw.annotations.description):
        notes.append(f"{path.parent}: stretches that are annotated as bad are used like any other.")
    clips, labels, starts = [x], [""], [(0, "")]
    if events and span:
        length = round((span[1] - span[0]) * rate)
        starts = _clip_starts(path, raw, events, round(span[0] * rate), length, notes)
        clips, labels = [x[:, start : start + length] for start, _ in starts], [event for _, event in starts]
    facts: dict[str, Any] = {"channels": tuple(channels.values()), "simulated": path.is_file() and is_marked(path)}
    facts["onsets"] = [start for start, _ in starts]
    facts["origins"] = (hashlib.sha256(np.ascontiguousarray(x).data).hexdigest()[:16],)
    return windowed(path, clips, labels, rate=rate, seconds=seconds, signal=signal, notes=tuple(notes), **facts)


def _channels(path: Path, raw: Any) -> dict[int, str]:
    eeg = [index for index, kind in enumerate(raw.get_channel_types()) if kind == "eeg"]
    channels = {eeg[index]: name for index, name in scalp_channels([raw.ch_names[index] for index in eeg]).items()}
    if not channels:
        raise InputError(f"{path}: has no scalp EEG among its channels {', '.join(raw.ch_names[:8])}. Leave it out.")
    first: dict[str, int] = {}
    for index, name in channels.items():
        if first.setdefault(name, index) != index:
            twins = f"'{raw.ch_names[first[name]]}' and '{raw.ch_names[index]}'"
            raise InputError(f"{path}: the channels {twins} are both {name}. Rename or drop one.")
    return channels


def _clip_starts(
    path: Path, raw: Any, wanted: tuple[str, ...], offset: int, length: int, notes: list[str]
) -> list[tuple[int, str]]:
    events, rate = events_in(raw), raw.info["sfreq"]
    starts = [(sample + offset, name) for sample, name in events if name in wanted]
    if not starts:
        names = sorted({name for _, name in events})
        hint = suggest(wanted[0], names) if names else "It has no events at all: use a 'label' column instead."
        raise InputError(f"{path}: has none of the events {', '.join(wanted)}. {hint}")
    inside = [(start, name) for start, name in starts if 0 <= start <= raw.n_times - length]
    if not inside:
        raise InputError(f"{path}: every clip runs past the start or end of the recording. Shorten 'clip' (seconds).")
    if outside := len(starts) - len(inside):
        notes.append(f"{path}: left out {outside} of {len(starts)} clips for running past its start or end.")
    for (earlier, _), (later, _) in pairwise(inside):
        if later - earlier < length:
            raise InputError(
                f"{path}: the clips of the events at {(earlier - offset) / rate:g} s and {(later - offset) / rate:g} s "
                "overlap, so the same EEG could be trained and tested on. Shorten 'clip', or list fewer 'events'."
            )
    return inside

"""Clips become parts, and parts become a corpus. A part is a Corpus that is named after its file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.corpus import ROW_FIELDS, Corpus
from cate_sweep.errors import InputError


def part_of(
    path: Path, clips: Sequence[np.ndarray], labels: Sequence[str], sessions: Sequence[int] | int = 1, **facts: Any
) -> Corpus:
    """Numbers the clips from 1 within each session. Each is an array with one row per window."""
    lengths = [len(clip) for clip in clips]
    session = np.broadcast_to(sessions, len(clips))
    number = np.arange(len(clips)) - np.searchsorted(session, session) + 1
    with np.errstate(over="ignore"):
        x = np.concatenate(clips, dtype=np.float32)
    part = Corpus(
        name=str(path),
        x=x,
        subject=np.full(len(x), ""),
        session=np.repeat(session, lengths),
        clip=np.repeat(number, lengths),
        window=np.concatenate([np.arange(length) for length in lengths]),
        label=np.repeat(labels, lengths),
        recordings=(str(path),),
        recording=np.zeros(len(x), int),
        **facts,
    )
    if not np.isfinite(x).all():
        row, channel, _ = np.argwhere(~np.isfinite(x))[0]
        raise InputError(
            f"{path}: clip {part.clip[row]} has NaN or infinite values on channel {part.channels[channel]}. "
            "Mend the file, or leave it out."
        )
    return part


def assign(part: Corpus, **values: object) -> Corpus:
    """Gives every row the same subject, session or label."""
    columns: dict[str, Any] = {field: np.full(len(part.x), value) for field, value in values.items()}
    return replace(part, **columns)


def take(part: Corpus, rows: np.ndarray) -> Corpus:
    return replace(part, **{field: getattr(part, field)[rows] for field in ROW_FIELDS})


def by_session(part: Corpus, sessions: Iterable[Any]) -> list[Corpus]:
    """One part for each of these sessions that it has."""
    return [take(part, part.session == session) for session in sorted(set(sessions) & set(part.sessions))]


def choose_sessions(name: str, wanted: Sequence[int] | None, present: Iterable[Any]) -> set[int]:
    present = set(present)
    if absent := sorted(set(wanted or ()) - present):
        listed = ", ".join(map(str, sorted(present)))
        raise InputError(f"{name} has no session {absent[0]}. Sessions present: {listed}. Choose among those.")
    return set(wanted or present)


def natural(text: str) -> tuple[list[str | int], str]:
    """Sorts S2 before S10."""
    pieces = re.split(r"([0-9]{1,100})", text.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], text


def without_copies(parts: Sequence[Corpus]) -> list[Corpus]:
    """A download may lie in a folder twice. That is harmless only where both copies agree."""
    kept: dict[tuple[str, int], Corpus] = {}
    for part in parts:
        subject, session = _place(part)
        first = kept.setdefault((subject, session), part)
        if first is not part and not (np.array_equal(first.x, part.x) and np.array_equal(first.label, part.label)):
            raise InputError(
                f"{first.name} and {part.name} are both subject {subject}, session {session}, but they differ. "
                "Move one away, or point --data at a folder that holds only one."
            )
    return list(kept.values())


def join(name: str, parts: Sequence[Corpus]) -> Corpus:
    """Combines parts from different files, which must fit together."""
    _refuse_mixtures(parts)
    notes = [note for part in parts for note in part.notes]
    channels, bands = _shared(parts, "channels", notes), _shared(parts, "bands", notes)
    parts = [_narrow(part, channels, bands) for part in parts]
    _refuse_repeats(parts)
    return replace(combine(name, parts), notes=tuple(dict.fromkeys(notes)))


def combine(name: str, parts: Sequence[Corpus]) -> Corpus:
    """Each part is of one subject and session. Those of the same session follow each other in the order given."""
    parts = sorted(parts, key=lambda part: (natural(_place(part)[0]), _place(part)[1]))
    last_clip: Counter[tuple[str, int]] = Counter()
    for index, part in enumerate(parts):
        parts[index] = replace(part, clip=part.clip + last_clip[_place(part)], recording=np.full(len(part.x), index))
        last_clip[_place(part)] = parts[index].clip[-1]
    rows: dict[str, Any] = {field: np.concatenate([getattr(part, field) for part in parts]) for field in ROW_FIELDS}
    rows["recordings"] = tuple(part.name for part in parts)
    return replace(parts[0], name=name, origins=tuple(origin for part in parts for origin in part.origins), **rows)


def _place(part: Corpus) -> tuple[str, int]:
    return str(part.subject[0]), int(part.session[0])


def _refuse_mixtures(parts: Sequence[Corpus]) -> None:
    first = parts[0]
    for part in parts:
        if part.simulated != first.simulated:
            real, simulated = (first, part) if part.simulated else (part, first)
            raise InputError(f"{simulated.name} is simulated, but {real.name} is not. Keep them in separate folders.")
        if part.rate != first.rate:
            raise InputError(
                f"{first.name} is sampled at {first.rate:g} Hz and {part.name} at {part.rate:g} Hz. "
                "Methods on raw EEG need one rate: resample the files."
            )


def _refuse_repeats(parts: Sequence[Corpus]) -> None:
    seen: dict[bytes, list[Corpus]] = {}
    for part in parts:
        alike = seen.setdefault(part.x[len(part.x) // 2].tobytes(), [])
        if twin := next((other for other in alike if np.array_equal(other.x, part.x)), None):
            raise InputError(
                f"{twin.name} and {part.name} hold the same recording, which could be trained and tested on. "
                "Leave one out."
            )
        alike.append(part)


def _shared(parts: Sequence[Corpus], field: str, notes: list[str]) -> tuple[str, ...]:
    """The channels or bands that every part has."""
    every = dict.fromkeys(item for part in parts for item in getattr(part, field))
    shared = tuple(every)
    for part in parts:
        has = set(getattr(part, field))
        if lacks := [item for item in shared if item not in has]:
            shared = tuple(item for item in shared if item in has)
            if not shared:
                raise InputError(f"{part.name}: has none of the {field} that the other files share. Leave it out.")
            notes.append(f"{part.name}: lacks the {field} {', '.join(lacks)}, so no file's are used.")
    return shared


def _narrow(part: Corpus, channels: tuple[str, ...], bands: tuple[str, ...]) -> Corpus:
    x = part.x
    if part.channels != channels:
        x = x[:, [part.channels.index(channel) for channel in channels]]
    if part.bands != bands:
        x = x[:, :, [part.bands.index(band) for band in bands]]
    return replace(part, x=x, channels=channels, bands=bands)

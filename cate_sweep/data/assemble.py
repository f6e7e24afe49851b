"""Joins the parts of a dataset into one corpus. A part is a `Corpus` of one recording, named after it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cate_sweep.data.corpus import ROW_FIELDS, Corpus
from cate_sweep.data.recording import Recording
from cate_sweep.data.sessions import Session, parse_session
from cate_sweep.errors import InputError

Part = Corpus | Recording


def corpus_of_clips(
    name: str,
    clips: Sequence[np.ndarray],
    labels: Sequence[str],
    subject: str,
    session: Session,
    channels: tuple[str, ...],
    bands: tuple[str, ...],
    **fields: Any,
) -> Corpus:
    """Makes the part for one session of features. Each clip is an array of (windows, channels, bands).

    Raises an InputError for NaN or infinite values.
    """
    lengths = [len(clip) for clip in clips]
    with np.errstate(over="ignore"):
        x = np.concatenate(clips, dtype=np.float32)
    clip = np.repeat(np.arange(1, len(clips) + 1), lengths)
    refuse_non_finite(name, x, clip, channels)
    window = np.concatenate([np.arange(length) for length in lengths])
    columns = np.full(len(x), subject), np.full(len(x), session), clip, window, np.repeat(labels, lengths)
    return Corpus(name, x, *columns, channels, bands, recordings=(name,), recording=np.zeros(len(x), int), **fields)


def refuse_non_finite(name: str, x: np.ndarray, clip: np.ndarray, channels: Sequence[str]) -> None:
    """Refuses windows that hold NaN or infinity, naming the first one's clip and channel."""
    if not np.isfinite(x).all():
        row, channel, _ = np.argwhere(~np.isfinite(x))[0].tolist()
        raise InputError(
            f"{name}: clip {clip[row]} has NaN or infinite values on channel {channels[channel]}. "
            "Mend the file, or leave it out."
        )


def natural_order(text: str) -> tuple[list[str | int], str]:
    """Returns a key that sorts S2 before S10."""
    pieces = re.split(r"([0-9]{1,100})", text.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], text


def place_of(part: Part) -> tuple[str, Session]:
    """Returns the subject and session of a part."""
    if isinstance(part, Recording):
        return part.subject, part.session
    return str(part.subject[0]), parse_session(part.session[0])


def without_copies(parts: Sequence[Corpus]) -> list[Corpus]:
    """Keeps one part for each subject and session, since a download may lie in a folder twice.

    Raises an InputError if two such parts differ.
    """
    kept: dict[tuple[str, Session], Corpus] = {}
    for part in parts:
        first = kept.setdefault(place_of(part), part)
        if first is not part and not (np.array_equal(first.x, part.x) and np.array_equal(first.label, part.label)):
            raise differing_copies(first, part)
    return list(kept.values())


def differing_copies(first: Part, second: Part) -> InputError:
    """Returns the error for two files of a download that are the same session, but differ."""
    subject, session = place_of(first)
    return InputError(
        f"{first.name} and {second.name} are both subject {subject}, session {session}, but they differ. "
        "Move one away, or point --data at a folder that holds only one."
    )


def refuse_mixed_simulation(parts: Sequence[Part]) -> None:
    """Refuses a dataset of which only some files are simulated."""
    names = {part.simulated: part.name for part in reversed(parts)}
    if len(names) > 1:
        raise InputError(f"{names[True]} is simulated, but {names[False]} is not. Keep them in separate folders.")


def shared(parts: Sequence[Part], field: str, notes: list[str]) -> tuple[str, ...]:
    """Returns the channels or the bands that every part has, and adds a note on those that some part lacks.

    `field` is "channels" or "bands". Raises an InputError if the parts share none.
    """
    common = tuple(dict.fromkeys(item for part in parts for item in getattr(part, field)))
    for part in parts:
        has = set(getattr(part, field))
        if lacks := [item for item in common if item not in has]:
            common = tuple(item for item in common if item in has)
            if not common:
                raise InputError(f"{part.name}: has none of the {field} that the other files share. Leave it out.")
            notes.append(f"{part.name}: lacks the {field} {', '.join(lacks)}, so they are left out of every file.")
    return common


def narrowed(part: Corpus, channels: tuple[str, ...], bands: tuple[str, ...]) -> Corpus:
    """Returns a part of features with only these channels and bands, in this order."""
    x = part.x
    if part.channels != channels:
        x = x[:, [part.channels.index(channel) for channel in channels]]
    if part.bands != bands:
        x = x[:, :, [part.bands.index(band) for band in bands]]
    return replace(part, x=x, channels=channels, bands=bands)


def join(name: str, parts: Sequence[Corpus]) -> Corpus:
    """Joins parts that are in order, and have the same channels and bands.

    Clips are renumbered, so that their numbers continue from one part of a session to the next.
    """
    clips, clips_before = [], Counter[tuple[str, Session]]()
    for part in parts:
        clips.append(part.clip + clips_before[place_of(part)])
        clips_before[place_of(part)] = clips[-1][-1]
    rows: dict[str, Any] = {each: np.concatenate([getattr(part, each) for part in parts]) for each in ROW_FIELDS}
    rows["clip"] = np.concatenate(clips)
    rows["recording"] = np.repeat(np.arange(len(parts)), [len(clip) for clip in clips])
    return replace(
        parts[0],
        name=name,
        recordings=tuple(part.name for part in parts),
        landmarks=tuple(each for part in parts for each in part.landmarks),
        notes=tuple(note for part in parts for note in part.notes),
        **rows,
    )

"""The way in to every dataset."""

import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cate_sweep.data.assemble import assign, join
from cate_sweep.data.bci import download
from cate_sweep.data.bci.facts import COMPETITIONS
from cate_sweep.data.corpus import Corpus, Signal
from cate_sweep.data.own import features, recordings
from cate_sweep.data.seed import mat, npz
from cate_sweep.data.seed.facts import RELEASES, SEED_V
from cate_sweep.errors import InputError, suggest

if TYPE_CHECKING:
    from cate_sweep.space.datasets import Dataset

BUILT_IN = (*RELEASES, *COMPETITIONS)
NOTES_TOLD = 10


def load(
    name: str,
    *,
    root: Path | None,
    own: "Dataset | None" = None,
    sessions: Sequence[int] | None = None,
    signal: Signal = "features",
) -> Corpus:
    """The user's `own` dataset, or else the built-in one of that name from anywhere under `root`."""
    if own and own.features:
        return _told(features.read(name, own.features, sessions, signal, clip_rule=own.clips))
    if own and own.recordings:
        return _told(join(name, recordings.read(name, own.recordings, own, sessions, signal)))
    return _told(join(name, _built_in(name, root, sessions, signal)))


def read_unlabelled(
    path: Path | str,
    *,
    signal: Signal,
    window_seconds: float | None,
    events: Sequence[str] | None = None,
    clip: tuple[float, float] | None = None,
) -> Corpus:
    """One new recording or feature table, read as training data is. Events only place the clips."""
    from pydantic import ValidationError

    from cate_sweep.space.datasets import Dataset

    path = Path(path)
    if path.suffix.lower() in features.SUFFIXES:
        return _told(features.read(str(path), path, None, signal, labelled=False))
    try:
        dataset = Dataset(recordings=path, window=window_seconds, events=tuple(events) if events else None, clip=clip)
    except ValidationError as error:
        raise InputError(f"{path}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from error
    return _told(assign(recordings.read_one(path, dataset, signal), subject="1", label=""))


def _built_in(name: str, root: Path | None, sessions: Sequence[int] | None, signal: Signal) -> list[Corpus]:
    if name not in BUILT_IN:
        raise InputError(f"Unknown dataset '{name}'. {suggest(name, BUILT_IN)} Your own go under 'datasets:'.")
    if name in RELEASES and signal == "raw":
        raise InputError(f"{name} is read as DE features only, not as raw EEG. Choose a method that takes features.")
    if root is None:
        raise InputError(
            f"No data for {name}. Give the folder that holds the download with --data DIR, "
            "or try simulated data with --demo."
        )
    if name in COMPETITIONS:
        return download.read(name, Path(root), sessions, signal)
    return (npz if name == SEED_V.name else mat).read(name, Path(root), sessions)


def _told(corpus: Corpus) -> Corpus:
    for note in corpus.notes[:NOTES_TOLD]:
        _tell_once(note)
    if len(corpus.notes) > NOTES_TOLD:
        _tell_once(f"{corpus.name}: {len(corpus.notes) - NOTES_TOLD} more notes, which `data check` lists.")
    return corpus


@cache
def _tell_once(note: str) -> None:
    logging.getLogger(__package__).warning(note)

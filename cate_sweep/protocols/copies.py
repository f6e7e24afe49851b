"""Detects duplicated EEG that would leak between the training, validation and test data of a split.

Recordings are matched by their landmarks, and windows by their values, up to rounding. Both take one sort, so the time
grows with the data and not with its square.
"""

from collections.abc import Sequence
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.errors import InputError
from cate_sweep.preprocessing.samples import SampleFormat, starts
from cate_sweep.protocols.parts import Part
from cate_sweep.protocols.source import Source

_FEWEST_LANDMARKS = 3  # Two recordings that share this many landmarks are copies.
_COLUMNS = 24  # Windows are compared on at most this many of their values.
_TOLERANCE = 0.01  # Values match if they differ by at most this fraction of the usual difference between two clips.
_CONCLUSIVE_VALUES = 8  # A window with this many distinct values does not match another by chance.
_FEWEST_VALUES = 4  # A window with fewer distinct values is flat or has too few features, and is not compared.

_copies_by_corpus: WeakKeyDictionary[Corpus, Copies] = WeakKeyDictionary()


class Copies:
    """The recordings and windows that repeat in one or two corpora, whose rows are numbered one after the other."""

    def __init__(self, views: Sequence[SampleFormat]) -> None:
        self._corpora = corpora = [view.corpus for view in views]
        offset = len(corpora[0].recordings)
        self._recording = np.concatenate([corpus.recording + place * offset for place, corpus in enumerate(corpora)])
        self._family = _recording_families([marks for corpus in corpora for marks in _landmarks(corpus)])

        x = np.concatenate([_compared_values(view) for view in views])
        clip = (self._recording << 32) + np.concatenate([corpus.clip for corpus in corpora])
        self._n_values = 1 + np.count_nonzero(np.diff(np.sort(x)), axis=1)
        self._group = _window_groups(x / _clip_differences(x, corpora[0]), clip, self._n_values >= _FEWEST_VALUES)
        self.exist = len(set(self._family)) < len(self._family) or self._group.max() >= 0

    def between(self, rows: np.ndarray, others: np.ndarray) -> str | None:
        """Returns a phrase that names a recording or window duplicated between `rows` and `others`, or None.

        A match between windows with few distinct values may be chance, so it counts only if most of `rows` match.
        """
        if not self.exist:
            return None
        theirs = np.unique(self._recording[others])
        for recording in np.unique(self._recording[rows]):
            if len(twins := theirs[(self._family[theirs] == self._family[recording]) & (theirs != recording)]):
                names = [name for corpus in self._corpora for name in corpus.recordings]
                return f"{names[recording]} and {names[twins[0]]} hold the same samples"
        copied = rows[(self._group[rows] >= 0) & np.isin(self._group[rows], self._group[others])]
        if len(copied) > len(rows) / 2 or (self._n_values[copied] >= _CONCLUSIVE_VALUES).any():
            row = copied[self._n_values[copied].argmax()]
            twin = others[self._group[others] == self._group[row]][0]
            return f"{self._name(row)} and {self._name(twin)} hold the same window"
        return None

    def _name(self, row: int) -> str:
        """Returns the corpus, subject, session and clip of a row, as a phrase for a message."""
        corpus = self._corpora[0]
        if row >= len(corpus.x):
            row, corpus = row - len(corpus.x), self._corpora[1]
        return f"{corpus.name}'s subject {corpus.subject[row]}, session {corpus.session[row]}, clip {corpus.clip[row]}"


def refuse_copies(corpus: Corpus, train: Part, validation: Part, test: Part) -> None:
    """Raises an InputError if two of these parts hold the same recording or window."""
    if corpus not in _copies_by_corpus:
        _copies_by_corpus[corpus] = Copies([SampleFormat(corpus, corpus.channels, corpus.bands, "none")])
    if not _copies_by_corpus[corpus].exist:
        return
    sides = {"test": test.rows, "validation": validation.rows, "training": train.rows}
    for one, other in combinations(sides, 2):
        if copy := _copies_by_corpus[corpus].between(sides[one], sides[other]):
            raise InputError(
                f"{corpus.name}: {copy}, which would be both {one} and {other} data. Remove the copy from the dataset."
            )


class SourceCheck:
    """Refuses a source that holds a target's test data."""

    def __init__(self, target: SampleFormat, source: Source) -> None:
        self._target, self._source = target.corpus, source.view.corpus
        self._copies = Copies([target, source.view])
        self._source_rows = source.rows + len(self._target.x)

    def __call__(self, test: Part) -> None:
        """Raises an InputError if the source holds a copy of any of this test data."""
        for block in test:
            if copy := self._copies.between(block.rows, self._source_rows):
                raise InputError(
                    f"{self._source.name} holds the test data of {self._target.name}'s subject {block.subject}: "
                    f"{copy}. Pre-training must not see it, so take the copy out of the source."
                )


def _landmarks(corpus: Corpus) -> Sequence[np.ndarray]:
    """Returns each recording's landmarks, which are empty where the corpus has none."""
    return corpus.landmarks or [np.empty(0, np.uint64)] * len(corpus.recordings)


def _recording_families(landmarks: Sequence[np.ndarray]) -> np.ndarray:
    """Returns a number for each recording, which is the same for those that share samples."""
    marks = np.concatenate(landmarks)
    order = np.argsort(marks, kind="stable")
    owners = np.repeat(np.arange(len(landmarks)), [len(own) for own in landmarks])[order]
    repeats = np.flatnonzero(np.diff(marks[order]) == 0)
    pairs, counts = np.unique(owners[repeats] * len(landmarks) + owners[repeats + 1], return_counts=True)
    family = np.arange(len(landmarks))
    for one, other in zip(*np.divmod(pairs[counts >= _FEWEST_LANDMARKS], len(landmarks)), strict=True):
        family[family == family[other]] = family[one]
    return family


def _compared_values(view: SampleFormat) -> np.ndarray:
    """Returns a few of each window's values, chosen by the view's names, so that two corpora's columns match."""
    corpus = view.corpus
    channels = [corpus.channels.index(name) for name in view.channels]
    if view.bands:
        bands = [corpus.bands.index(name) for name in view.bands]
        columns = [(channel, band) for channel in channels for band in bands]
    else:  # several times on few channels, so that a flat stretch has few different values
        times = _spread(range(corpus.x.shape[2]), _COLUMNS // min(len(channels), 3))
        columns = [(channel, time) for channel in _spread(channels, 3) for time in times]
    chosen = np.array(_spread(columns, _COLUMNS))
    return corpus.x[:, chosen[:, 0], chosen[:, 1]]


def _spread(items: Sequence, most: int) -> list:
    """Returns up to `most` of the items, evenly spaced."""
    return [items[at] for at in np.linspace(0, len(items) - 1, min(most, len(items))).astype(int)]


def _clip_differences(x: np.ndarray, corpus: Corpus) -> np.ndarray:
    """Returns each column's median difference between the first windows of neighbouring clips, which is never 0.

    Clips are ordered by time and by class, and the smaller of the two medians counts.
    """
    clips = starts(np.arange(len(corpus.x)), corpus.recording, corpus.clip)
    firsts, labels = x[clips], corpus.label[clips]
    size = np.median(abs(firsts), axis=0)
    floor = 1e-4 * size + 1e-20  # float32 rounds by less than a hundredth of this
    if len(clips) < 2:
        return floor
    by_label = labels.argsort(kind="stable")
    steps = [np.diff(ordered, axis=0) for ordered in (firsts, firsts[by_label])]
    typical = [np.median(abs(step), axis=0) for step in steps]
    return np.minimum(*typical).clip(min=floor)


def _window_groups(x: np.ndarray, clip: np.ndarray, is_compared: np.ndarray) -> np.ndarray:
    """Returns a number for each window, which is the same for copies, and -1 for a window that has no copy.

    Sorting by the cell of a coarse grid, and within a cell by the sum of the values, makes copies neighbours. A few
    rounded copies fall into the next cell and are missed, which is harmless: one copied window is enough to refuse.
    """
    cells = np.floor(2 * x[:, _spread(range(x.shape[1]), 6)].astype(float))
    weights = np.random.default_rng(0).uniform(1e3, 1e6, cells.shape[1])
    order = np.argsort((cells * weights).sum(axis=1) + x.sum(axis=1, dtype=float), kind="stable")
    order = order[is_compared[order]]
    distance = abs(np.diff(x[order], axis=0)).max(axis=1)
    # Smoothed features barely change within a clip, or from its end to the start of the next.
    clips_apart = abs(np.diff(clip[order]))
    is_copy = (distance == 0) | ((distance <= _TOLERANCE) & (clips_apart > 1))
    groups = np.full(len(x), -1)
    numbers = np.cumsum(~is_copy)
    groups[order[1:][is_copy]] = groups[order[:-1][is_copy]] = numbers[is_copy]
    return groups

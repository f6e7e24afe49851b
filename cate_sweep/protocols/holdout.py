"""Splits the data of one subject into held-out and remaining rows, keeping each unit whole."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.errors import InputError, Mismatch
from cate_sweep.preprocessing.samples import starts
from cate_sweep.protocols.folds import complete_folds, count_table, strata
from cate_sweep.protocols.units import find_units


class Holdout(NamedTuple):
    """The rows that are kept for training, and those that are held out."""

    kept: np.ndarray
    held: np.ndarray
    cut_in_recording: bool = False  # It is True if a unit was split between `kept` and `held`.


@dataclass(frozen=True)
class SubjectData:
    """Rows of one subject, with the unit that each belongs to: a clip, a stretch of one class, or a recording."""

    corpus: Corpus
    rows: np.ndarray
    units: np.ndarray
    allow_cut: bool  # If a class has too few units, this splits them instead of raising an error.

    @classmethod
    def of(cls, corpus: Corpus, rows: np.ndarray, allow_cut: bool) -> Self:
        """Returns these rows with their units. Raises an InputError for a feature table whose clips are unknown."""
        if not corpus.clips_known:
            raise Mismatch(
                f"{corpus.name}: a split within a subject must know which rows come from one clip, since those are "
                "near copies. Add a 'clip' column to the table. Or set clips: rows on the dataset if each row is "
                "a clip of its own, or clips: runs if each run of rows with one label is a clip."
            )
        return cls(corpus, rows, find_units(corpus, rows), allow_cut)

    def only(self, rows: np.ndarray) -> Self:
        """Returns some of the rows, still in the units that were found among all of them."""
        return replace(self, rows=rows, units=self.units[np.searchsorted(self.rows, rows)])

    def hold_out(self, share: float, by_class: bool = True, to_validate: bool = False) -> Holdout:
        """Holds out the last units of each class, a `share` of them rounded up, and never all of them.

        Without `by_class`, it holds out as many units from the very end, whatever their class. If a class cannot be on
        both sides, it splits units under `allow_cut`, and otherwise raises an InputError. `to_validate` only changes
        the wording of that error.
        """
        counts = self._counts()
        is_last = _last_of_each(strata(counts), share)
        if counts[is_last].any(axis=0).all() and counts[~is_last].any(axis=0).all():
            return self._take(is_last if by_class else np.sort(is_last))
        if not self.allow_cut:
            raise self._refusal(to_validate)
        return self._cut(share, by_class)

    def folds(self, n_folds: int, shuffle: bool) -> list[Holdout]:
        """Returns a holdout for each stratified fold of whole units: `n_folds`, or fewer if a class has fewer units.

        If even two folds cannot each hold every class, it splits units under `allow_cut`, and otherwise raises an
        InputError.

        `shuffle` assigns units to folds at random, with MOABB's seed. To match MOABB, it also splits units into clips
        in two cases: under `allow_cut`, or if whole units give too few folds although most clips are in random order.
        Folds with split units are marked `cut_in_recording`.
        """
        counts = self._counts()
        if (folds := complete_folds(counts, n_folds, shuffle)) is not None:
            possible_by_clip = min(n_folds, counts.sum(axis=0).min())
            lacks_folds, has_long_units = folds.max() + 1 < possible_by_clip, counts.sum(axis=1).max() > 1
            may_split = has_long_units if self.allow_cut else lacks_folds and self._is_mostly_random(counts)
            if not (shuffle and may_split):
                return [self._take(folds == fold) for fold in range(folds.max() + 1)]
        elif not self.allow_cut:
            raise self._refusal(to_validate=False)
        return [fold._replace(cut_in_recording=True) for fold in self._pieces(n_folds).folds(n_folds, shuffle)]

    def _is_mostly_random(self, counts: np.ndarray) -> bool:
        """Returns whether most clips are units of their own, as when each recording merely begins with rest."""
        n_clips = counts.sum(axis=1)
        return bool(np.count_nonzero(n_clips == 1) > n_clips.sum() / 2)

    def _counts(self) -> np.ndarray:
        """Returns the number of clips in each unit (a row) of each class (a column)."""
        clips = starts(np.arange(len(self.rows)), self.units, self.corpus.clip[self.rows])
        return count_table(self.units[clips], self.corpus.label[self.rows[clips]])

    def _take(self, is_held: np.ndarray) -> Holdout:
        """Returns the holdout of the units that `is_held` marks. It has one entry for each unit."""
        held = is_held[np.unique(self.units, return_inverse=True)[1]]
        return Holdout(self.rows[~held], self.rows[held])

    def _clips(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Returns the rows of each clip: first of the classes that have several clips, then of those with one."""
        clips = np.split(self.rows, starts(self.rows, self.corpus.recording, self.corpus.clip)[1:])
        labels = self.corpus.label[[clip[0] for clip in clips]]
        _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        is_lone = counts[classes] == 1
        return [clips[at] for at in np.flatnonzero(~is_lone)], [clips[at] for at in np.flatnonzero(is_lone)]

    def _in_units(self, units: list[np.ndarray]) -> Self:
        """Returns these groups of rows, with each as a unit."""
        units = sorted(units, key=lambda unit: unit[0])
        numbers = np.repeat(np.arange(len(units)), [len(unit) for unit in units])
        return replace(self, rows=np.concatenate(units), units=numbers, allow_cut=False)

    def _cut(self, share: float, by_class: bool) -> Holdout:
        """Holds out the last clips, ignoring larger units, and marks the result `cut_in_recording`.

        A class's only clip is split in time, with one window dropped between the two sides. Raises an InputError if
        that clip is too short.
        """
        clips, lone_clips = self._clips()
        sides = [self._in_units(clips).hold_out(share, by_class)] if clips else []
        for clip in lone_clips:
            end = math.floor(round(len(clip) * (1 - share), 9))
            if end < 1 or end + 1 >= len(clip):
                raise self._too_short(clip)
            sides.append(Holdout(clip[:end], clip[end + 1 :]))
        kept, held, _ = zip(*sides, strict=True)
        return Holdout(np.sort(np.concatenate(kept)), np.sort(np.concatenate(held)), cut_in_recording=True)

    def _pieces(self, n_pieces: int) -> Self:
        """Returns the data with each clip as a unit.

        A class's only clip becomes `n_pieces` units, with one window dropped between them. Raises an InputError if that
        clip is too short.
        """
        units, lone_clips = self._clips()
        for clip in lone_clips:
            if len(clip) < 2 * n_pieces - 1:
                raise self._too_short(clip)
            *pieces, last = np.array_split(clip, n_pieces)
            units += [*(piece[:-1] for piece in pieces), last]
        return self._in_units(units)

    def _too_short(self, clip: np.ndarray) -> InputError:
        """Returns the error for a class's only clip that has too few windows to be split."""
        corpus = self.corpus
        return InputError(
            f"{corpus.name}: subject {corpus.subject[clip[0]]} has one clip of class '{corpus.label[clip[0]]}' to "
            f"split, with only {len(clip)} windows. Use shorter windows, or leave the subject out with 'subjects'."
        )

    def _refusal(self, to_validate: bool) -> Mismatch:
        """Returns the error for data in which some class cannot be on both sides of a split."""
        corpus, labels = self.corpus, self.corpus.label[self.rows]
        n_units = np.count_nonzero(self._counts(), axis=0)
        label = np.unique(labels)[n_units.argmin()]
        own, unit = self.rows[labels == label], self.units[labels == label][0]
        recording = corpus.recording[own[0]]
        if n_units.min() > 1:
            cause = "recordings that differ in their classes, and cannot be split so that each side has every class"
        elif (self.units[corpus.recording[self.rows] == recording] == unit).all():
            cause = f"class '{label}' in only one recording ({corpus.recordings[recording]})"
        elif len(np.unique(corpus.clip[own])) == 1:
            cause = f"only one clip of class '{label}'"
        else:
            cause = f"class '{label}' in only one unbroken stretch of time"
        whose = f"subject {corpus.subject[own[0]]}"
        if to_validate:
            whose = f"no validation data can be held out: the training data of {whose}"
        return Mismatch(
            f"{corpus.name}: {whose} has {cause}. If that were split, a model could recognise the recording or its "
            "slow drift, and score highly even on noise. Record each class several times, interleaved. To split it "
            "anyway, add allow_cut_in_recording: true to params, and the summary will flag every score."
        )


def without_overlap(corpus: Corpus, rows: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Returns `rows` without the clips that share samples with a held-out window, as neighbouring ERP clips do."""
    held = held[~np.isnan(corpus.start[held])]
    if not len(held) or not len(rows):
        return rows
    shares = np.zeros(len(rows), bool)
    for recording in np.unique(corpus.recording[held]):
        theirs, is_ours = held[corpus.recording[held] == recording], corpus.recording[rows] == recording
        start, stop = corpus.start[rows[is_ours]] + 1e-6, corpus.stop[rows[is_ours]] - 1e-6  # touching is no overlap
        begun = np.searchsorted(np.sort(corpus.start[theirs]), stop)
        ended = np.searchsorted(np.sort(corpus.stop[theirs]), start)
        shares[is_ours] = begun > ended
    clips = starts(rows, corpus.recording, corpus.clip)
    return rows[~np.repeat(np.logical_or.reduceat(shares, clips), np.diff(clips, append=len(rows)))]


def _last_of_each(stratum: np.ndarray, share: float) -> np.ndarray:
    """Returns whether each unit is among the last `share` of its stratum. A stratum always keeps one unit."""
    is_last = np.zeros(len(stratum), bool)
    for each in range(stratum.max() + 1):
        own = np.flatnonzero(stratum == each)
        n_held = min(math.ceil(round(len(own) * share, 9)), len(own) - 1)
        is_last[own[len(own) - n_held :]] = True
    return is_last

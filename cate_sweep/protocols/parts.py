"""The training, validation and test parts of a split, made of blocks of rows that many splits can share."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from cate_sweep.data.array_files import release_pages
from cate_sweep.data.corpus import Corpus
from cate_sweep.errors import InputError
from cate_sweep.hashing import digest
from cate_sweep.preprocessing.samples import SampleFormat, starts

_row_hashes: WeakKeyDictionary[Corpus, np.ndarray] = WeakKeyDictionary()


def row_hashes(corpus: Corpus) -> np.ndarray:
    """Returns a 64-bit hash of each row's values. It is computed once for a corpus."""
    if corpus not in _row_hashes:
        digests = b"".join([hashlib.sha256(row).digest() for row in corpus.x])
        _row_hashes[corpus] = np.frombuffer(digests, "<u8")[::4].copy()
        release_pages(corpus.x)
    return _row_hashes[corpus]


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of one subject, in order.

    Leaving out each of 1,000 subjects makes 1,000 training sets that are nearly the same. They share their blocks, so
    each block's rows are stored, counted and hashed only once.
    """

    corpus: Corpus
    rows: np.ndarray

    @cached_property
    def subject(self) -> str:
        return str(self.corpus.subject[self.rows[0]])

    @cached_property
    def n_windows(self) -> int:
        return len(self.rows)

    @cached_property
    def label_counts(self) -> frozenset[tuple[str, int]]:
        """Each of its labels, with the number of windows that have it."""
        return frozenset(Counter(self.corpus.label[self.rows].tolist()).items())

    @cached_property
    def sessions(self) -> frozenset[int | str]:
        return frozenset(self.corpus.session[self.rows[self._clip_starts]].tolist())

    @cached_property
    def clip_lengths(self) -> list[int]:
        """The number of windows in each clip."""
        return np.diff(self._clip_starts, append=len(self.rows)).tolist()

    @cached_property
    def data_hash(self) -> str:
        """A hash of the rows' content, without labels. Adding or removing other subjects' files does not change it."""
        corpus, first_rows = self.corpus, self.rows[self._clip_starts]
        clips = corpus.session[first_rows].tolist(), corpus.clip[first_rows].tolist(), self.clip_lengths
        return digest(row_hashes(corpus)[self.rows], corpus.window[self.rows].astype("<i8"), clips)

    @cached_property
    def labelled_hash(self) -> str:
        """A hash of the rows' content and their labels."""
        return digest(self.data_hash, self.corpus.label[self.rows[self._clip_starts]])

    @cached_property
    def accepted(self) -> Block:
        """The block without the rows that `reject` keeps out of training. It may have none left."""
        rows = self.corpus.accepted(self.rows)
        return self if len(rows) == len(self.rows) else Block(self.corpus, rows)

    @cached_property
    def _clip_starts(self) -> np.ndarray:
        return starts(self.rows, self.corpus.session, self.corpus.clip)


class Part(tuple[Block, ...]):
    """The training, validation or test data of a split: a block for each subject, in the order of the corpus."""

    __slots__ = ()

    @classmethod
    def of(cls, corpus: Corpus, rows: np.ndarray) -> Self:
        """Returns the part that holds these rows, which must be sorted."""
        by_subject = np.split(rows, starts(rows, corpus.subject)[1:])
        return cls(Block(corpus, own) for own in by_subject if len(own))

    @property
    def rows(self) -> np.ndarray:
        """All of its rows. They are joined on each call, so that a plan holds no large array for each split."""
        return np.concatenate([np.empty(0, int), *(block.rows for block in self)])

    def accepted(self) -> Part:
        """Returns the part without the rows that `reject` keeps out of training.

        Raises an InputError if that would remove a whole class.
        """
        if not self or self[0].corpus.reject is None:
            return self
        corpus, kept = self[0].corpus, Part(block.accepted for block in self if len(block.accepted.rows))
        if lost := sorted(self.label_counts().keys() - kept.label_counts().keys()):
            raise InputError(
                f"{corpus.name}: 'reject' at {corpus.reject:g} µV leaves no training window of class '{lost[0]}'. "
                f"Raise it, or add a 'highpass': the median window spans {np.median(corpus.peak_to_peak):,.0f} µV."
            )
        return kept

    def sample_counts(self, view: SampleFormat) -> list[int]:
        """Returns the number of samples of each subject. A sample is a window, or a whole clip."""
        if view.clip_windows is None:
            return list(map(attrgetter("n_windows"), self))
        return [len(block.clip_lengths) for block in self]

    def label_counts(self) -> dict[str, int]:
        """Returns the number of windows with each label."""
        counts: Counter[str] = Counter()
        for own, n_blocks in Counter(map(attrgetter("label_counts"), self)).items():  # most subjects have the same
            for label, count in own:
                counts[label] += n_blocks * count
        return counts

    def sessions(self) -> frozenset[int | str]:
        """Returns the sessions that its rows come from."""
        return frozenset().union(*set(map(attrgetter("sessions"), self)))

    def has_several_classes(self) -> bool:
        """Returns whether its windows have more than one label."""
        seen: set[str] = set()
        for block in self:
            seen.update(label for label, _ in block.label_counts)
            if len(seen) > 1:
                return True
        return False


def describe_format(view: SampleFormat) -> list[object]:
    """Returns, as plain values for a fingerprint, all that decides how a corpus's rows become samples."""
    corpus = view.corpus
    layout = view.channels, view.bands, corpus.channels, corpus.bands
    scaling = view.scaling + " about each window's mean" if view.removes_means else view.scaling
    return [layout, view.shape, scaling, view.kept_windows, corpus.simulated]

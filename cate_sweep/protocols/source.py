"""A second corpus that a method may pre-train on, or align the target with."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.errors import InputError
from cate_sweep.hashing import digest
from cate_sweep.preprocessing.samples import SampleFormat, Samples
from cate_sweep.protocols.labels import class_indices, shuffled
from cate_sweep.protocols.parts import Part, describe_format


@dataclass(frozen=True, eq=False)
class Source:
    """The windows of a task's source. Their labels are hidden, except in the copy that `labelled` gives."""

    view: SampleFormat
    rows: np.ndarray
    classes: tuple[str, ...]  # These are the task's classes, not the source's own.
    limit: int | None = None  # If set, only a fixed random sample of this many rows is used.
    shuffled_labels: bool = False
    shows_labels: bool = False

    def __len__(self) -> int:
        return min(len(self.rows), self.limit or len(self.rows))

    @cached_property
    def labelled(self) -> Source:
        """The windows that have one of the task's classes, for a stage that asks for the source's labels.

        Raises an InputError if the source lacks one of those classes.
        """
        corpus = self.view.corpus
        labels = corpus.label[self.rows]
        if missing := [name for name in self.classes if not (labels == name).any()]:
            raise InputError(
                f"a stage needs the source's labels, but {corpus.name} has no class '{missing[0]}'. "
                "Give both datasets the same class names, and list those that they share in the task's 'classes'."
            )
        return replace(self, rows=self.rows[np.isin(labels, self.classes)], shows_labels=True)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything in the source that can change a result."""
        blocks = Part.of(self.view.corpus, self.rows)
        content: list[object] = [block.labelled_hash if self.shows_labels else block.data_hash for block in blocks]
        if self.shows_labels:
            content += [self.classes, self.shuffled_labels]
        return digest(describe_format(self.view), content, len(self))

    def samples(self) -> Samples:
        """Returns the windows, with each subject's session scaled on its own."""
        kept = self._sample(self.rows)
        return self.view.scaled([kept], None, fitted_on=self.rows)[0]

    def training_labels(self, seed: int) -> np.ndarray:
        """Returns the class of each of `samples`, or zeros where the labels are hidden."""
        if not self.shows_labels:
            return np.zeros(len(self), np.int16)
        if self.shuffled_labels:
            return self._sample(shuffled(self.view, self.rows, self.classes, np.random.default_rng(seed)))
        return self._sample(class_indices(self.view, self.rows, self.classes))

    def _sample(self, values: np.ndarray) -> np.ndarray:
        """Returns the fixed random subset that `limit` allows of these values, which are one for each row, in order."""
        if len(self) == len(values):
            return values
        return values[np.sort(np.random.default_rng(0).permutation(len(values))[: len(self)])]


def in_common(source: Corpus, target: Corpus) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the channels and the bands that both corpora have, in the target's order.

    Raises an InputError if they share no channel or no band, or if raw EEG differs in rate or window length.
    """
    channels = tuple(channel for channel in target.channels if channel in source.channels)
    bands = tuple(band for band in target.bands if band in source.bands)
    if not channels or (target.bands and not bands):
        kind, key = ("band", "bands") if channels else ("channel", "channels")
        lists = "; ".join(f"{corpus.name} has {', '.join(getattr(corpus, key)[:8])}" for corpus in (source, target))
        raise InputError(f"{source.name} and {target.name} have no {kind} in common ({lists}). Name them alike.")
    if not bands and (source.rate, source.x.shape[2]) != (target.rate, target.x.shape[2]):
        raise InputError(
            f"{source.name} and {target.name} differ in sampling rate or window length. "
            "A method that reads raw EEG needs both to be equal: add 'resample' and 'window' to params."
        )
    return channels, bands

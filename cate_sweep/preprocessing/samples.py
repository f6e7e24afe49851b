"""Turns a corpus's rows into a model's samples: chooses channels, scales, and joins windows into clips."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cate_sweep.data.array_files import release_pages
from cate_sweep.data.corpus import Corpus

Scaling = Literal["zscore", "minmax", "none"]

LAZY_BYTES = 2**28  # Samples larger than this in total are scaled batch by batch, so that the corpus is the only copy.
_CHUNK_VALUES = 2**18


class Scaler(NamedTuple):
    """A shift and a scale for each feature, or for each channel of raw EEG."""

    shift: np.ndarray
    scale: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.shift) / self.scale


@dataclass(frozen=True, eq=False)
class SampleFormat:
    """How the rows of one corpus become samples."""

    corpus: Corpus
    channels: tuple[str, ...]
    bands: tuple[str, ...]
    scaling: Scaling
    clip_windows: int | None = None  # If set, a sample is a whole clip, padded with zeros to this many windows.
    kept_windows: int | None = None  # A clip is cropped to this many windows before it is padded.
    keeps_means: bool = False  # Raw windows keep their channel means, as models exported in format 1 expect.

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        length = () if self.clip_windows is None else (self.clip_windows,)
        return len(self.channels), *length, len(self.bands) or self.corpus.x.shape[2]

    @property
    def removes_means(self) -> bool:
        """Whether each raw window loses its channel means, so that electrodes' offsets change nothing.

        A baseline correction has removed the offsets already, and removing the means would undo it.
        """
        return not (self.bands or self.scaling == "none" or self.corpus.has_baseline or self.keeps_means)

    def windows(self, rows: np.ndarray) -> np.ndarray:
        """Returns a copy of these rows, on the chosen channels and bands, ready to be scaled."""
        x = np.asarray(self.corpus.x)[rows]
        release_pages(self.corpus.x)
        if self.channels != self.corpus.channels:
            x = x.take([self.corpus.channels.index(channel) for channel in self.channels], axis=1)
        if self.bands != self.corpus.bands:
            x = x.take([self.corpus.bands.index(band) for band in self.bands], axis=2)
        if self.removes_means:
            x -= x[..., :1].copy()  # Removing the offset first keeps the float32 mean precise.
            x -= x.mean(axis=2, keepdims=True)
        return x

    def fit(self, rows: np.ndarray) -> Scaler:
        """Returns the scaling of these rows. A feature or channel that never varies is only shifted."""
        axes = (0,) if self.bands else (0, 2)
        origin = self.windows(rows[:1])[..., : None if self.bands else 1]
        if self.scaling == "none":
            return Scaler(np.zeros_like(origin), np.ones_like(origin))
        if self.scaling == "minmax":
            low, high = origin, origin
            for x in map(self.windows, self.chunks(rows)):
                low, high = np.minimum(low, x.min(axes, keepdims=True)), np.maximum(high, x.max(axes, keepdims=True))
            return Scaler(low, np.where(high > low, high - low, np.float32(1)))
        # Sums are taken about one of the values, so that a large mean does not swallow a small variance.
        total, squares, count = np.zeros(origin.shape), np.zeros(origin.shape), 0
        for x in map(self.windows, self.chunks(rows)):
            deviations = np.subtract(x, origin, dtype=np.float64)
            total += deviations.sum(axes, keepdims=True)
            squares += np.square(deviations, out=deviations).sum(axes, keepdims=True)
            count += x.size // origin.size
        scale = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0)).astype(np.float32)
        return Scaler((origin + total / count).astype(np.float32), np.where(scale > 0, scale, np.float32(1)))

    def scaled(
        self, parts: Sequence[np.ndarray], scaler: Scaler | None, fitted_on: np.ndarray | None = None
    ) -> list[Samples]:
        """Returns the samples of each part's rows.

        Without a scaler, each subject's session is scaled on its own rows among `fitted_on`, or in all the parts.
        """
        if scaler:
            return [self._samples(LazySamples(self, rows, scaler)) for rows in parts]
        every = np.sort(np.concatenate(parts) if fitted_on is None else fitted_on)
        firsts = starts(every, self.corpus.subject, self.corpus.session)
        scalers = [self.fit(own) for own in np.split(every, firsts[1:])]
        stacked = Scaler(*map(np.concatenate, zip(*scalers, strict=True)))
        groups = [np.searchsorted(every[firsts], rows, side="right") - 1 for rows in parts]
        return [self._samples(LazySamples(self, rows, stacked, own)) for rows, own in zip(parts, groups, strict=True)]

    def held(self, n_samples: int) -> int:
        """Returns how many of a part's samples are kept in memory: all, or none where they are made batch by batch."""
        is_lazy = self.clip_windows is None and 4 * n_samples * math.prod(self.shape) > LAZY_BYTES
        return 0 if is_lazy else n_samples

    def first_rows(self, rows: np.ndarray) -> np.ndarray:
        """Returns the row at which each sample starts."""
        return rows if self.clip_windows is None else rows[self._clip_starts(rows)]

    def chunks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the rows a few at a time, so that the copies made of them stay small."""
        step = max(1, _CHUNK_VALUES // math.prod(self.corpus.x.shape[1:]))
        return (rows[first : first + step] for first in range(0, len(rows), step))

    def _samples(self, windows: LazySamples) -> Samples:
        """Returns the scaled windows as an array, joined into padded clips if asked. Large ones stay lazy."""
        if self.held(len(windows)) < len(windows):
            return windows
        if self.clip_windows is None or not len(windows):
            return np.asarray(windows)
        clips = np.split(np.arange(len(windows)), self._clip_starts(windows.rows)[1:])
        x = np.zeros((len(clips), *self.shape), np.float32)
        for sample, clip in zip(x, clips, strict=True):
            kept = clip[: self.kept_windows]
            sample[:, : len(kept)] = windows[kept].swapaxes(0, 1)
        return x

    def _clip_starts(self, rows: np.ndarray) -> np.ndarray:
        return starts(rows, self.corpus.subject, self.corpus.session, self.corpus.clip)


@dataclass(frozen=True, eq=False)
class LazySamples:
    """Scaled windows that are made when they are asked for. Index it like an array, by integers or a slice."""

    view: SampleFormat
    rows: np.ndarray
    scaler: Scaler
    groups: np.ndarray | None = None  # With a scaler for each session, this is the index of each row's scaler.

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), len(self.view.channels), self.view.shape[-1]

    def __getitem__(self, places: np.ndarray | slice) -> np.ndarray:
        rows = self.rows[places]
        x = self.view.windows(rows.ravel())
        shift, scale = (
            self.scaler if self.groups is None else (each[self.groups[places].ravel()] for each in self.scaler)
        )
        x -= shift
        x /= scale
        return x.reshape(*rows.shape, *x.shape[1:])

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        x = np.empty(self.shape, dtype or np.float32)
        for places in self.view.chunks(np.arange(len(self))):
            x[places[0] : places[-1] + 1] = self[places]
        return x


Samples = np.ndarray | LazySamples


def starts(rows: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """Returns the indices into `rows` at which any of the columns takes a new value, beginning with 0."""
    new = np.arange(len(rows)) == 0
    for column in columns:
        values = column[rows]
        new[1:] |= values[1:] != values[:-1]
    return np.flatnonzero(new)

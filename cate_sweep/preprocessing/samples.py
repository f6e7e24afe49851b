"""How a corpus's rows become a model's samples: chosen channels, scaling, and windows joined into clips."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cate_sweep.data.corpus import Corpus

Scaling = Literal["zscore", "minmax", "none"]


class Scaler(NamedTuple):
    shift: np.ndarray
    scale: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.shift) / self.scale


@dataclass(frozen=True, eq=False)
class SampleFormat:
    corpus: Corpus
    channels: tuple[str, ...]
    bands: tuple[str, ...]
    scaling: Scaling
    clip_windows: int | None = None  # a sample is a whole clip, padded with zeros to this length
    kept_windows: int | None = None  # of a clip, before it is padded

    @property
    def shape(self) -> tuple[int, ...]:
        length = () if self.clip_windows is None else (self.clip_windows,)
        return len(self.channels), *length, len(self.bands) or self.corpus.x.shape[2]

    def windows(self, rows: np.ndarray) -> np.ndarray:
        x = self.corpus.x[rows]
        if self.channels != self.corpus.channels:
            x = x.take([self.corpus.channels.index(channel) for channel in self.channels], axis=1)
        if self.bands != self.corpus.bands:
            x = x.take([self.corpus.bands.index(band) for band in self.bands], axis=2)
        return x

    def fit(self, windows: np.ndarray) -> Scaler:
        """For each feature, or for each channel of raw EEG. One that never varies is only shifted."""
        axes = (0,) if self.bands else (0, 2)
        low, high = windows.min(axes, keepdims=True), windows.max(axes, keepdims=True)
        if self.scaling == "none":
            return Scaler(np.zeros_like(low), np.ones_like(low))
        if self.scaling == "minmax":
            shift, scale = low, high - low
        else:
            shift = windows.mean(axes, np.float64, keepdims=True).astype(np.float32)
            scale = np.sqrt(np.square(windows - shift).mean(axes, np.float64, keepdims=True)).astype(np.float32)
        return Scaler(shift, np.where(high > low, scale, np.float32(1)))

    def scaled_by_recording(self, rows: np.ndarray) -> np.ndarray:
        """Each subject's session scaled on its own rows."""
        x = self.windows(rows)
        order = np.argsort(rows)
        for places in np.split(order, starts(rows[order], self.corpus.subject, self.corpus.session)[1:]):
            recording = x[places]
            x[places] = self.fit(recording)(recording)
        return x

    def first_rows(self, rows: np.ndarray) -> np.ndarray:
        """The row at which each sample starts."""
        return rows if self.clip_windows is None else rows[self._clip_starts(rows)]

    def samples(self, rows: np.ndarray, windows: np.ndarray) -> np.ndarray:
        if self.clip_windows is None or not len(rows):
            return windows
        clips = np.split(windows, self._clip_starts(rows)[1:])
        x = np.zeros((len(clips), *self.shape), np.float32)
        for sample, clip in zip(x, clips, strict=True):
            kept = clip[: self.kept_windows]
            sample[:, : len(kept)] = kept.swapaxes(0, 1)
        return x

    def _clip_starts(self, rows: np.ndarray) -> np.ndarray:
        return starts(rows, self.corpus.subject, self.corpus.session, self.corpus.clip)


def starts(rows: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """The places in `rows` at which any of the columns takes a new value."""
    new = np.arange(len(rows)) == 0
    for column in columns:
        values = column[rows]
        new[1:] |= values[1:] != values[:-1]
    return np.flatnonzero(new)

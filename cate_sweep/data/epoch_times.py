"""Works out when epochs were recorded, so that protocols can see which of them share samples."""

from itertools import pairwise

import numpy as np

_MIN_OVERLAP = 8  # Fewer samples than this could be equal by chance.
_CHANNELS = 4  # Only this many channels are compared in looking for an overlap.


def epoch_times(epochs: np.ndarray, sfreq: float, onsets: np.ndarray | None) -> np.ndarray:
    """Returns the second at which each of (epochs, channels, times) starts, or NaN if that is unknown.

    `onsets` are what a file claims. They are often made up, such as 0, 1, 2..., so the samples are checked too.
    """
    length = epochs.shape[2]
    steps = np.diff(epochs[:, :_CHANNELS], axis=2)  # A baseline correction does not change these differences.
    claimed = None if onsets is None else np.rint(np.diff(onsets) * sfreq).astype(int)
    if onsets is not None and claimed is not None and _confirms_overlaps(steps, claimed):
        return onsets
    lags = [_lag(earlier, later) for earlier, later in pairwise(steps)]
    if any(lag is not None for lag in lags):
        return np.cumsum([0, *(2 * length if lag is None else lag for lag in lags)]) / sfreq
    if onsets is not None and claimed is not None and (claimed >= length - _MIN_OVERLAP).all():
        return onsets
    return np.full(len(epochs), np.nan)


def _confirms_overlaps(steps: np.ndarray, lags: np.ndarray) -> bool:
    """Whether some epochs overlap by these lags, and the samples that they should share are alike."""
    places = np.flatnonzero((lags > 0) & (lags <= steps.shape[2] - _MIN_OVERLAP))[:50]
    if not len(places):
        return False
    tails = np.concatenate([steps[at, :, lags[at] :].ravel() for at in places]).astype(float)
    heads = np.concatenate([steps[at + 1, :, : -lags[at]].ravel() for at in places]).astype(float)
    lengths = np.linalg.norm(tails) * np.linalg.norm(heads)
    return bool(tails @ heads > 0.5 * lengths)


def _lag(earlier: np.ndarray, later: np.ndarray) -> int | None:
    """Returns the sample of one epoch from which it equals the start of the next, if there is one."""
    count = earlier.shape[1] - _MIN_OVERLAP + 1
    if count < 1:
        return None
    first, fifth = earlier[:, :count] - later[:, :1], earlier[:, 4 : count + 4] - later[:, 4:5]
    mismatch = abs(first) + abs(fifth)
    lag = int(mismatch.sum(axis=0).argmin())
    tail, head = earlier[:, lag:], later[:, : earlier.shape[1] - lag]
    error, size = abs(tail - head).mean(), abs(head).mean()
    return lag if error < 0.01 * size else None

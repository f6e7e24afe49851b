"""Fingerprints a recording by the spacing of its steepest rises, so that a copy is recognised in another file."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_REACH = 32  # A peak is the steepest rise within this many samples on either side.
_GAPS = 12  # One landmark is a hash of this many successive gaps between peaks.
_WEIGHTS = np.cumprod(np.full(_GAPS, 0x9E3779B97F4A7C15, np.uint64))  # These are the coefficients of a polynomial hash.


def landmarks(x: np.ndarray) -> np.ndarray:
    """Returns a recording's landmarks as sorted 64-bit hashes. Two recordings share many only if they share samples.

    `x` is the unfiltered signal, as (channels, times). A landmark is a hash of how 13 successive peaks on one channel
    are spaced, and of whether each lies higher than the last. So it survives cropping, rounding, a change of units or
    of offset, and dropping, renaming or reordering channels. It does not survive filtering, resampling or a new
    reference. There is about one for every 500 samples.
    """
    found = [_of_channel(channel) for channel in x if len(channel) > _GAPS * _REACH]
    return np.unique(np.concatenate([np.empty(0, np.uint64), *found]))


def _of_channel(channel: np.ndarray) -> np.ndarray:
    """Returns the landmarks of one channel, without those of periodic stretches."""
    peaks = _peaks(np.diff(channel))
    if len(peaks) <= _GAPS:
        return np.empty(0, np.uint64)
    gaps = np.diff(peaks)
    steps = (2 * gaps + (np.diff(channel[peaks]) > 0)).astype(np.uint64)
    marks = sliding_window_view(steps, _GAPS) @ _WEIGHTS
    # One hash in eight is kept. They are chosen by value, so that every copy keeps the same ones.
    kept = np.flatnonzero(marks >> np.uint64(61) == 0)
    # A periodic signal, such as mains hum or a counter, has the same few gaps in every recording.
    n_different = (np.diff(np.sort(sliding_window_view(gaps, _GAPS)[kept])) > 1).sum(axis=1)
    return marks[kept[n_different >= _GAPS // 2]]


def _peaks(values: np.ndarray) -> np.ndarray:
    """Returns the places of the values that are the largest within `_REACH`. Of equal ones, the first counts."""
    blocks = values[: len(values) // _REACH * _REACH].reshape(-1, _REACH)
    places = blocks.argmax(axis=1) + _REACH * np.arange(len(blocks))  # only the largest of a block can be a peak
    places = places[(places >= _REACH) & (places < len(values) - _REACH)]
    surroundings = sliding_window_view(values, 2 * _REACH + 1)[places - _REACH]
    return places[surroundings.argmax(axis=1) == _REACH]

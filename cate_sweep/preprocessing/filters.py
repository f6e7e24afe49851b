"""Zero-phase filters and resampling, which give the same numbers as MNE's."""

from functools import cache

import numpy as np

from cate_sweep.errors import InputError
from cate_sweep.preprocessing.parameters import Preprocessing

_BLOCK_SAMPLES = 2**17  # Filtering this many samples at a time keeps the intermediate results in the CPU's cache.


def check_frequencies(name: str, sfreq: float, parameters: Preprocessing) -> None:
    """Raises an InputError for a filter too high for the rate, before or after resampling, or a notch below 1 Hz."""
    edges = {"notch": parameters.notch, "highpass": parameters.highpass, "lowpass": parameters.lowpass}
    edges["filter_bank"] = max((high for _, high in parameters.filter_bank or ()), default=None)
    for key, hertz in edges.items():
        if hertz and hertz + (hertz / 400 + 0.5 if key == "notch" else 0) >= sfreq / 2:
            raise InputError(
                f"{name}: '{key}' of {hertz:g} Hz must lie below {sfreq / 2:g} Hz, half of its rate of {sfreq:g} Hz. "
                "Lower it, or remove it."
            )
        if hertz and key != "notch" and hertz > (parameters.resample or sfreq) / 2:
            raise InputError(
                f"'{key}' of {hertz:g} Hz is above half the rate of 'resample', {parameters.resample:g} Hz. "
                "Lower it, or raise 'resample'."
            )
    if parameters.notch and parameters.notch < 1:
        raise InputError(f"a 'notch' at {parameters.notch:g} Hz is too low. It is meant for mains hum, at 50 or 60 Hz.")


def filtered(x: np.ndarray, sfreq: float, parameters: Preprocessing) -> np.ndarray:
    """Filters and resamples (segments, channels, times). A filter bank multiplies the channels, band after band."""
    rate, bank = parameters.resample or sfreq, parameters.filter_bank or [None]
    rows = x.reshape(-1, x.shape[2])
    result = np.empty((len(bank), len(rows), resampled_length(x.shape[2], rate / sfreq)), np.float32)
    # MNE designs a notch and a resampling anew for each call, so those are worth larger blocks.
    step = max(1, _BLOCK_SAMPLES * (16 if parameters.notch or rate != sfreq else 1) // x.shape[2])
    for first in range(0, len(rows), step):
        block = rows[first : first + step]
        # Padding would turn an electrode's offset into a step, so the offset is kept out of the filters.
        offset = block.mean(axis=1, keepdims=True, dtype=np.float64)
        block = _band_pass(
            _notch(block - offset, sfreq, parameters.notch), sfreq, parameters.highpass, parameters.lowpass
        )
        for copy, band in zip(result, bank, strict=True):
            samples = _resample(_band_pass(block, sfreq, *band) if band else block, sfreq, rate)
            keeps_offset = not (parameters.highpass or (band and band[0]))
            copy[first : first + step] = samples + offset if keeps_offset else samples
    return result.reshape(len(bank), *x.shape[:2], -1).swapaxes(0, 1).reshape(len(x), -1, result.shape[2])


def resampled_length(length: int, ratio: float) -> int:
    """Returns how many samples MNE's resampling makes of this many."""
    return max(1, round(ratio * length))


def _band_pass(x: np.ndarray, sfreq: float, low: float | None, high: float | None) -> np.ndarray:
    """Runs a 4th-order Butterworth filter forwards and backwards, as `Raw.filter(method="iir")` does."""
    if not (low or high):
        return x
    from scipy.signal import sosfilt

    # This is `scipy.signal.sosfiltfilt`, without working out the steady state anew for each block.
    sos, steady_state, ringing = _butterworth(sfreq, low or None, high or None)
    pad = min(ringing, x.shape[1] - 1)
    before, after = 2 * x[:, :1] - x[:, pad:0:-1], 2 * x[:, -1:] - x[:, -2 : -pad - 2 : -1]
    x = np.hstack([before, x, after])
    for _ in range(2):
        x = sosfilt(sos, x, zi=steady_state[:, None] * x[:, :1])[0][:, ::-1]
    return x[:, pad : x.shape[1] - pad]


@cache
def _butterworth(sfreq: float, low: float | None, high: float | None) -> tuple[np.ndarray, np.ndarray, int]:
    """Returns the filter's sections, their state under a constant input of 1, and the samples for which it rings."""
    from mne.filter import create_filter
    from scipy.signal import sosfilt_zi

    design = create_filter(None, sfreq, low, high, method="iir")
    return design["sos"], sosfilt_zi(design["sos"]), design["padlen"]


def _notch(x: np.ndarray, sfreq: float, hertz: float | None) -> np.ndarray:
    """Applies MNE's notch filter at `hertz`, possibly in place. Without a frequency, it returns `x` unchanged."""
    if not hertz:
        return x
    from mne.filter import notch_filter

    return notch_filter(x, sfreq, hertz, copy=False)


def _resample(x: np.ndarray, sfreq: float, rate: float) -> np.ndarray:
    """Returns `x` resampled from `sfreq` to `rate` along its last axis, or `x` itself if the rates are equal."""
    if rate == sfreq:
        return x
    from mne.filter import resample

    return resample(x, up=rate / sfreq, npad="auto")

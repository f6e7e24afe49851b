"""From a continuous signal to windows and their differential entropy. No window sees a sample outside itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.assemble import part_of
from cate_sweep.data.corpus import BANDS, Corpus, Signal
from cate_sweep.errors import InputError

MIN_FEATURE_SECONDS = 0.5  # any shorter, and the spectrum is too coarse for the narrowest band
_POWER_FLOOR = 1e-6  # µV², far below any amplifier's noise: keeps a flat channel finite


def bands_at(rate: float) -> tuple[str, ...]:
    return tuple(band for band, (_, high) in BANDS.items() if high <= rate / 2)


def differential_entropy(windows: np.ndarray, rate: float) -> np.ndarray:
    """(..., times) to (..., bands): ½ ln(2πe σ²), with each band's variance from a Hann periodogram."""
    times = windows.shape[-1]
    taper = np.hanning(times + 1)[:-1]
    spectrum = np.fft.rfft((windows - windows.mean(axis=-1, keepdims=True)) * taper)
    power = np.abs(spectrum) ** 2 * (2 / (times * (taper**2).sum()))
    hertz = np.arange(power.shape[-1]) * rate / times
    members = np.array([(BANDS[band][0] <= hertz) & (hertz < BANDS[band][1]) for band in bands_at(rate)])
    return 0.5 * np.log(2 * np.pi * np.e * np.maximum(power @ members.T, _POWER_FLOOR))


def in_microvolts(path: Path, x: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Undoes a mix-up of volts and microvolts in (channels, times). Scalp EEG is nowhere near either limit."""
    spreads = [finite.std() for channel in x if len(finite := channel[np.isfinite(channel)])]
    spread = np.median(spreads) if spreads else 0
    if 0 < spread < 1e-3:
        return x * 1e6, [f"{path.parent}: values too small for microvolts are taken as volts."]
    if spread > 3e5:
        return x / 1e6, [f"{path.parent}: values too large for volts are taken as microvolts."]
    return x, []


def windowed(
    path: Path,
    clips: Sequence[np.ndarray],
    labels: Sequence[str],
    *,
    rate: float,
    seconds: float,
    signal: Signal,
    onsets: Sequence[int],
    **facts: Any,
) -> Corpus:
    """Cuts each (channels, times) clip into windows that do not overlap, and drops what is left over."""
    size, bands = round(seconds * rate), bands_at(rate) if signal == "features" else ()
    if signal == "features" and not bands:
        raise InputError(f"{path}: sampled at {rate:g} Hz, too slowly for any EEG band. Check the file's rate.")
    if seconds < (least := MIN_FEATURE_SECONDS if bands else 2 / rate):
        raise InputError(f"{path}: a window of {seconds:g} s is too short. Set 'window' to {least:g} or more.")
    if (shortest := min(clip.shape[1] for clip in clips)) < size:
        raise InputError(f"{path}: {shortest / rate:g} s is too short for a window of {seconds:g} s. Lower 'window'.")
    cut = [clip[:, : clip.shape[1] // size * size].reshape(len(clip), -1, size).swapaxes(0, 1) for clip in clips]
    first = np.concatenate([onset + size * np.arange(len(each)) for onset, each in zip(onsets, cut, strict=True)])
    facts |= {"start": first / rate, "stop": (first + size) / rate}
    if bands:
        with np.errstate(invalid="ignore"):  # NaN is reported by clip and channel, below
            cut = [_features(windows, rate) for windows in cut]
    return part_of(path, cut, labels, bands=bands, rate=None if bands else float(rate), window_seconds=seconds, **facts)


def _features(windows: np.ndarray, rate: float) -> np.ndarray:
    batches = np.array_split(windows, min(len(windows), windows.size // 2**20 + 1))  # bounds the memory
    return np.concatenate([differential_entropy(batch, rate) for batch in batches])

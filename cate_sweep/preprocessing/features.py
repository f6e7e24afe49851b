"""Differential entropy (DE), the feature of each window, channel and frequency band."""

from collections.abc import Mapping

import numpy as np

from cate_sweep.data.corpus import BANDS
from cate_sweep.errors import InputError

Bands = Mapping[str, tuple[float, float]]

MIN_FEATURE_SECONDS = 0.5  # A shorter window has too coarse a spectrum for the narrowest standard band.
# A band's standard deviation is at least this fraction of the recording's amplitude, so that a flat window has a finite
# DE. That is far below any amplifier's noise.
_FLOOR = 1e-4
_BLOCK_SAMPLES = 2**17


def bands_at(rate: float) -> dict[str, tuple[float, float]]:
    """Returns the standard bands that lie below half of this rate."""
    return {band: edges for band, edges in BANDS.items() if edges[1] <= rate / 2}


def check_bands(name: str, bands: Bands, rate: float, seconds: float) -> None:
    """Raises an InputError if there are no bands, or if windows of this length and rate cannot measure one."""
    if not bands:
        raise InputError(f"{name}: sampled at {rate:g} Hz, too slowly for any EEG band. Check the file's rate.")
    if seconds < MIN_FEATURE_SECONDS and bands == bands_at(rate):
        raise InputError(
            f"{name}: a window of {seconds:g} s is too short for the band features (DE) that this method reads. "
            "Set 'window' to 0.5 or more."
        )
    for band, members in zip(bands, _band_masks(bands, round(seconds * rate), rate), strict=True):
        low, high = bands[band]
        if high > rate / 2:
            raise InputError(
                f"{name}: the band '{band}' reaches {high:g} Hz, above half of its rate of {rate:g} Hz. Lower 'bands'."
            )
        if not members.any():
            raise InputError(
                f"{name}: windows of {seconds:g} s resolve no frequency in the band '{band}', {low:g} to {high:g} Hz. "
                "Widen the band, or lengthen 'window'."
            )


def differential_entropy(
    windows: np.ndarray, rate: float, bands: Bands | None = None, amplitude: float = 10.0
) -> np.ndarray:
    """Turns (windows, channels, times) into (windows, channels, bands) of ½ ln(2πe σ²).

    Each band's variance σ² comes from the Hann periodogram of that window alone. `amplitude` is the signal's usual
    standard deviation, from which the value for a flat window follows.
    """
    times = windows.shape[-1]
    taper = np.hanning(times + 1)[:-1]
    weights = _band_masks(bands or bands_at(rate), times, rate).T * (2 / (times * (taper**2).sum()))
    variances = []
    for block in np.array_split(windows, min(len(windows), windows.size // _BLOCK_SAMPLES + 1)):
        spectrum = np.fft.rfft((block - block.mean(axis=-1, keepdims=True, dtype=np.float64)) * taper)
        variances.append((spectrum.real**2 + spectrum.imag**2) @ weights)
    floor = (_FLOOR * (amplitude or 10.0)) ** 2
    return 0.5 * np.log(2 * np.pi * np.e * np.maximum(np.concatenate(variances), floor))


def _band_masks(bands: Bands, times: int, rate: float) -> np.ndarray:
    """Returns whether each frequency of the spectrum lies in each band, as (bands, frequencies)."""
    hertz = np.arange(times // 2 + 1) * rate / times
    return np.array([(low <= hertz) & (hertz < high) for low, high in bands.values()])

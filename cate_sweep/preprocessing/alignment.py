"""Euclidean alignment (He and Wu, 2020), which gives every session's windows the identity as their mean covariance."""

from collections.abc import Sequence

import numpy as np

# Eigenvalues below this fraction of the largest count as zero. Re-referencing or interpolating a channel leaves one.
_RANK_TOLERANCE = 1e-8


def aligned(parts: Sequence[np.ndarray], copies: int = 1) -> list[np.ndarray]:
    """Aligns all windows of one subject's session, given as an array of (windows, channels, times) for each recording.

    The channels are `copies` blocks, one for each band of a filter bank, and each block is aligned on its own.
    Labels play no part. The covariance is taken about each window's own mean, so that offsets change nothing.
    """
    stacks = [x.reshape(len(x), copies, -1, x.shape[2]) for x in parts]
    total = sum(_covariance(window) for stack in stacks for window in stack)
    values, vectors = np.linalg.eigh(total / np.float64(sum(map(len, stacks))))
    is_real = values > _RANK_TOLERANCE * values[:, -1:]
    gains = np.where(is_real, np.where(is_real, values, 1) ** -0.5, 0)
    whitening = (vectors * gains[:, None]) @ vectors.swapaxes(1, 2)
    return [(whitening @ stack).reshape(x.shape).astype(np.float32) for x, stack in zip(parts, stacks, strict=True)]


def _covariance(window: np.ndarray) -> np.ndarray:
    """Returns each band's channel covariance for a window of (bands, channels, times), about the window's own mean."""
    centred = window - window.mean(axis=-1, keepdims=True, dtype=np.float64)
    return centred @ centred.swapaxes(1, 2) / window.shape[-1]

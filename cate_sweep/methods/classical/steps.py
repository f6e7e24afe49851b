"""The steps of the classical pipelines that pyRiemann lacks, or computes one window at a time."""

from typing import Self

import numpy as np
from pyriemann.spatialfilters import Xdawn
from sklearn.base import BaseEstimator, TransformerMixin

_RIDGE = 1e-10  # of the mean variance: enough to invert the covariance of average-referenced EEG


class Covariances(TransformerMixin, BaseEstimator):
    """pyRiemann's step of the same name for "oas", "lwf" and "scm", computed for all windows at once."""

    def __init__(self, estimator: str) -> None:
        self.estimator = estimator

    def fit(self, x: np.ndarray, y: np.ndarray | None = None) -> Self:
        return self

    def transform(self, x: np.ndarray) -> np.ndarray:
        _, n_channels, n_times = x.shape
        centred = x - x.mean(axis=2, keepdims=True)
        sample = centred @ centred.mT / n_times
        if self.estimator == "scm":
            return sample
        variance = np.trace(sample, axis1=1, axis2=2) / n_channels
        mean_square = np.mean(sample**2, axis=(1, 2))
        spread = mean_square - variance**2 / n_channels  # the distance from a multiple of the identity
        if self.estimator == "oas":  # Chen et al. (2010), as scikit-learn has it
            error = (mean_square + variance**2) / (n_times + 1)
        else:  # Ledoit and Wolf (2004)
            power = np.einsum("nct,nct->nt", centred, centred) / n_channels
            error = (np.mean(power**2, axis=1) - mean_square) / n_times
        shrinkage = np.divide(error, spread, out=np.ones_like(error), where=spread > np.abs(error))[:, None, None]
        return (1 - shrinkage) * sample + shrinkage * variance[:, None, None] * np.eye(n_channels)


class FirstFeatures(TransformerMixin, BaseEstimator):
    """Keeps the first `count` features. Configs that keep different numbers of CSP filters can then share one CSP."""

    def __init__(self, count: int) -> None:
        self.count = count

    def fit(self, x: np.ndarray, y: np.ndarray | None = None) -> Self:
        return self

    def transform(self, x: np.ndarray) -> np.ndarray:
        return x[:, : self.count]


class XdawnWithPrototypes(TransformerMixin, BaseEstimator):
    """Filters each window by xDAWN, and stacks each class's filtered mean response above it.

    The covariances of the result are pyRiemann's `XdawnCovariances` of windows without their channel means.
    """

    def __init__(self, n_filters: int) -> None:
        self.n_filters = n_filters

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        within_windows = Covariances("scm").transform(x).mean(axis=0)  # which offsets and drift do not reach
        within_windows += _RIDGE * within_windows.diagonal().mean() * np.eye(len(within_windows))
        xdawn = Xdawn(self.n_filters, baseline_cov=within_windows).fit(x, y)
        self.filters_, self.prototypes_ = xdawn.filters_, xdawn.evokeds_
        return self

    def transform(self, x: np.ndarray) -> np.ndarray:
        prototypes = np.broadcast_to(self.prototypes_, (len(x), *self.prototypes_.shape))
        return np.concatenate([prototypes, self.filters_ @ x], axis=1)

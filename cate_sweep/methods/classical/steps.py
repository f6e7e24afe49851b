"""The steps of the classical pipelines that pyRiemann lacks, or computes one window at a time."""

from typing import Self

import numpy as np
from pyriemann.estimation import Covariances
from pyriemann.spatialfilters import Xdawn
from sklearn.base import BaseEstimator, TransformerMixin

_RIDGE = 1e-10  # of the mean variance: enough to invert the covariance of average-referenced EEG


def covariances(estimator: str) -> BaseEstimator:
    """Returns the step that turns (windows, channels, times) into covariance matrices."""
    return OasCovariances() if estimator == "oas" else Covariances(estimator)


class OasCovariances(TransformerMixin, BaseEstimator):
    """Covariances with oracle approximating shrinkage (Chen et al., 2010), as pyRiemann's `Covariances("oas")`."""

    def fit(self, x: np.ndarray, y: np.ndarray | None = None) -> Self:
        return self

    def transform(self, x: np.ndarray) -> np.ndarray:
        _, n_channels, n_times = x.shape
        sample = _sample_covariances(x)
        variance = np.trace(sample, axis1=1, axis2=2)[:, None, None] / n_channels
        mean_square = np.mean(sample**2, axis=(1, 2), keepdims=True)
        numerator = mean_square + variance**2
        denominator = (n_times + 1) * (mean_square - variance**2 / n_channels)
        shrinkage = np.divide(numerator, denominator, out=np.ones_like(numerator), where=denominator > numerator)
        return (1 - shrinkage) * sample + shrinkage * variance * np.eye(n_channels)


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
        within_windows = _sample_covariances(x).mean(axis=0)  # which electrodes' offsets and drift do not reach
        within_windows += _RIDGE * within_windows.diagonal().mean() * np.eye(len(within_windows))
        xdawn = Xdawn(self.n_filters, baseline_cov=within_windows).fit(x, y)
        self.filters_, self.prototypes_ = xdawn.filters_, xdawn.evokeds_
        return self

    def transform(self, x: np.ndarray) -> np.ndarray:
        prototypes = np.broadcast_to(self.prototypes_, (len(x), *self.prototypes_.shape))
        return np.concatenate([prototypes, self.filters_ @ x], axis=1)


def _sample_covariances(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=2, keepdims=True)
    return centred @ centred.mT / x.shape[2]

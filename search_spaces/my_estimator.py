"""A scikit-learn pipeline as a method. See docs/classical.md."""

from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC


def tangent_svm(C: float = 1.0, kernel: str = "linear") -> Pipeline:
    """A support vector machine in the tangent space."""
    return make_pipeline(Covariances("oas"), TangentSpace(), SVC(C=C, kernel=kernel))

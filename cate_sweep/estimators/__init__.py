"""Fits scikit-learn estimators where the engine would train networks. Importing it does not load scikit-learn."""

from cate_sweep.estimators.model import Estimator, fitting_stage, is_estimator

__all__ = ["Estimator", "fitting_stage", "is_estimator"]

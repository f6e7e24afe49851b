"""The class probabilities of any fitted classifier, whether or not it has `predict_proba`."""

from copy import deepcopy
from typing import Any

import numpy as np

_SMALLEST = 1e-38  # about the smallest that float32, in which probabilities are stored, can hold


def predicted_probabilities(classifier: Any, x: Any, n_classes: int) -> np.ndarray:
    """Returns (samples, classes) probabilities whose largest is always the class that `predict` names.

    The two can disagree where a classifier votes, or has a threshold of its own. The predicted class is then raised to
    just above the others, in a way that keeps the order of the samples.
    """
    probabilities = own_probabilities(classifier, deepcopy(x), n_classes)  # a classifier may change its input in place
    predicted = _predicted(classifier, x, n_classes)
    rows = np.flatnonzero(probabilities.astype(np.float32).argmax(1) != predicted)
    raised = rows, predicted[rows]
    probabilities[raised] = probabilities[rows].max(1) * (1.0001 + 0.001 * probabilities[raised])
    probabilities[rows] /= probabilities[rows].sum(1, keepdims=True)
    return probabilities


def own_probabilities(classifier: Any, x: Any, n_classes: int) -> np.ndarray:
    """Returns probabilities from `predict_proba`, or else from `decision_function`, or else from `predict`."""
    if hasattr(classifier, "predict_proba"):
        found = np.asarray(classifier.predict_proba(x))
    elif hasattr(classifier, "decision_function"):
        # arcsinh keeps the order of the decision values, and keeps large ones from all rounding to a probability of 1.
        logits = np.arcsinh(classifier.decision_function(x))
        logits = np.column_stack([np.zeros_like(logits), logits]) if logits.ndim == 1 else logits
        found = np.exp(logits - logits.max(1, keepdims=True))
        found /= found.sum(1, keepdims=True)
    else:
        return np.eye(n_classes)[_predicted(classifier, x, n_classes)]
    classes = np.asarray(getattr(classifier, "classes_", range(n_classes)), int)  # the training data may lack one
    if found.shape[1:] != classes.shape:
        raise ValueError(f"{type(classifier).__name__} gave scores of shape {found.shape} for {len(classes)} classes")
    probabilities = np.zeros((len(found), n_classes))
    probabilities[:, classes] = found
    return probabilities


def log_of(probabilities: np.ndarray) -> np.ndarray:
    """Returns the logarithms of probabilities, which stay finite where a probability is 0."""
    return np.log(np.maximum(probabilities, _SMALLEST))


def _predicted(classifier: Any, x: Any, n_classes: int) -> np.ndarray:
    """Returns the class indices from `predict`, and raises `ValueError` if it gives anything else."""
    predicted = np.asarray(classifier.predict(x))
    if predicted.ndim != 1 or not np.isin(predicted, range(n_classes)).all():
        raise ValueError(f"{type(classifier).__name__}.predict must return one of the labels in y for each sample")
    return predicted.astype(int)

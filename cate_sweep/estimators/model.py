"""A scikit-learn classifier in the place of a network."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cate_sweep.engine.model import Model, Shape
from cate_sweep.engine.pack import Arrays, Samples
from cate_sweep.engine.stage import Stage
from cate_sweep.estimators import saving
from cate_sweep.estimators.probabilities import log_of, predicted_probabilities


class Estimator(Model):
    """A model that is fitted in one call. A subclass defines `make`, which takes the stage's settings.

    Attributes:
        fitted: The scikit-learn estimator, once it is fitted or restored.
        unsaved: A description of each attribute of a restored estimator that its weights could not hold.

    Example:
        class Svm(Estimator):
            def make(self, C):
                return make_pipeline(Covariances(), TangentSpace(), SVC(C=C))
    """

    may_adapt = False  # whether a prediction might depend on the other test samples, which is then checked

    def __init__(self, shape: Shape, **settings: Any) -> None:
        super().__init__()
        self.shape, self.settings = shape, settings
        self.fitted: Any = None
        self.unsaved: list[str] = []

    def make(self, *args: Any, **settings: Any) -> Any:
        """Returns a new, unfitted estimator."""
        raise NotImplementedError(f"{type(self).__name__} must define make()")

    def check(self) -> None:
        """Raises an error if the settings give no usable estimator. It is called before a sweep trains anything."""

    def reads_vectors(self, estimator: Any) -> bool:
        """Returns whether the estimator is given each sample flattened, rather than as (channels, times)."""
        return False

    def forward(self, x: Tensor) -> Tensor:
        """Returns the logarithm of each class's probability."""
        inputs = as_inputs(x.numpy(), self.reads_vectors(self.fitted))
        return torch.from_numpy(log_of(predicted_probabilities(self.fitted, inputs, self.shape.n_classes)))

    def restore(self, weights: Arrays) -> None:
        """Takes the state of a fitted estimator from the arrays that `saving.save` made of it."""
        self.fitted, self.unsaved = saving.load(weights, self.make(**self.settings))


def as_inputs(samples: Samples, as_vectors: bool) -> np.ndarray:
    """Returns a copy of the samples in float64, which is what MNE and MOABB give an estimator."""
    x = np.array(samples, np.float64)
    return x.reshape(len(x), -1) if as_vectors else x


def fitting_stage(model: type[Estimator], **settings: Any) -> Stage:
    """Returns the one stage of an estimator. It has one epoch, and sees all training samples at once."""
    return Stage("fit", model, epochs=1, batch_size=2, settings=settings)


def is_estimator(stage: Stage) -> bool:
    """Returns whether a stage fits an estimator, rather than training a network."""
    return issubclass(stage.model, Estimator)

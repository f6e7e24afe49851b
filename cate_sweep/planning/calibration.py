"""The stage that fine-tunes a trained model on a few clips of the tested subject."""

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from cate_sweep.engine.model import Batch, Metrics, Model
from cate_sweep.engine.stage import Stage
from cate_sweep.protocols.split import Calibration

_subclasses: dict[type[Model], type[Model]] = {}  # only stages of the very same class can share a pack


class _FineTuning(Model):
    """Trains any classifier with plain cross-entropy. A method's own loss may need several subjects, or a source."""

    def loss(self, batch: Batch) -> Metrics:
        return self.label_metrics(self(batch.x), batch.y)

    def inherit(self, weights: Mapping[str, Tensor]) -> None:
        Model.inherit(self, weights)  # the method's own `inherit` expects the weights of an earlier stage


def _fine_tuned(model: type[Model]) -> type[Model]:
    """Returns the model's subclass for fine-tuning. Its weights keep their names, so it is exported as the model is."""
    if model not in _subclasses:
        _subclasses[model] = type(f"Calibrated{model.__name__}", (_FineTuning, model), {"__module__": __name__})
    return _subclasses[model]


def calibration_stage(last: Stage, calibration: Calibration) -> Stage:
    """Returns the stage that follows a method's last one. It has the same network, and trains all of it."""
    return replace(
        last,
        name="calibration",
        model=_fine_tuned(last.model),
        epochs=calibration.epochs,
        lr=calibration.lr or last.lr,
        data="train",
        companion=None,
        by_domain=False,
        patience=None,  # it has no validation data
    )

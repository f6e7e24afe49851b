"""The model and the parameters that all domain-generalisation objectives share.

Defaults are those of "Benchmarking Domain Generalization on EEG-based Emotion Recognition", section III-A.
"""

from typing import Any, get_args

from pydantic import Field
from torch import Tensor

from cate_sweep.data.corpus import Signal
from cate_sweep.engine.model import Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.backbones import USUAL_DROPOUT, Backbone, RawBackbone, build
from cate_sweep.methods.backbones.rbm import Rbm
from cate_sweep.methods.method import BatchSize, DropoutRate, Epochs, Positive, Weight
from cate_sweep.methods.network import RawNetworkMethod
from cate_sweep.methods.shared.classifier import Classifier


class BackboneClassifier(Classifier):
    """Any of the backbones, by its name, with a linear head.

    A subclass builds its own layers after these, so that all objectives start from the same weights.
    """

    def __init__(self, shape: Shape, backbone: Backbone, width_factor: float) -> None:
        super().__init__(shape, *build(backbone, shape, width_factor))
        self.n_domains = shape.n_domains

    def by_domain(self, rows: Tensor) -> Tensor:
        """Reshapes a batch's rows to (domains, samples, ...)."""
        return rows.unflatten(0, (self.n_domains, -1))


class BackboneMethod(RawNetworkMethod):
    """The base of methods that train any of the backbones, each with an objective of its own."""

    backbone: Backbone = "mlp2"
    width_factor: float = Field(1.0, gt=0, le=16)
    dropout: DropoutRate | None = None  # For a raw-EEG backbone, this replaces its usual dropout rate.
    epochs: Epochs = 50
    batch_size: BatchSize = 32  # samples from each training subject
    lr: Positive = 1e-2
    weight_decay: Weight = 5e-4

    # These apply to each of the two RBMs of the `dbn` backbone.
    pretrain_epochs: Epochs = 10
    pretrain_batch_size: BatchSize = 32
    pretrain_lr: Positive = 1e-4

    @property
    def signal(self) -> Signal:  # type: ignore[override]
        """What the chosen backbone reads."""
        return "raw" if self.backbone in get_args(RawBackbone) else "features"

    def _stages(self, model: type[BackboneClassifier], **own: Any) -> list[Stage]:
        """Returns the backbone's pre-training, if it has any, and a stage for `model` with the extra fields `own`."""
        settings = {"backbone": self.backbone, "width_factor": self.width_factor}
        if self.backbone in USUAL_DROPOUT:
            rate = USUAL_DROPOUT[self.backbone] if self.dropout is None else self.dropout
            own["knobs"] = own.get("knobs", {}) | {"dropout": rate}
        training = self.stage(model, settings=settings, **own)
        return [self._rbm(1), self._rbm(2), training] if self.backbone == "dbn" else [training]

    def _rbm(self, layer: int) -> Stage:
        """Returns the stage that pre-trains one layer of the deep belief network, without labels."""
        schedule = self.pretrain_epochs, self.pretrain_batch_size
        settings = {"layer": layer, "width_factor": self.width_factor}
        return Stage(f"rbm{layer}", Rbm, *schedule, settings, labelled=False, lr=self.pretrain_lr)

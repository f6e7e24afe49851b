"""Empirical risk minimisation, which the other domain-generalisation objectives extend.

Defaults are those of "Benchmarking Domain Generalization on EEG-based Emotion Recognition", section III-A.
"""

from typing import Any

from pydantic import Field
from torch import Tensor, nn

from cate_sweep.engine.model import Model, Shape, Stage
from cate_sweep.methods.backbones import Backbone, build
from cate_sweep.methods.backbones.rbm import Rbm
from cate_sweep.methods.method import BatchSize, Context, Epochs, Method, Positive, Weight


class Classifier(Model):
    """A backbone and a linear head. What a subclass adds is built last, so all objectives start from equal weights."""

    head: nn.Linear

    def __init__(self, shape: Shape, backbone: Backbone, width_factor: float) -> None:
        super().__init__()
        self.backbone, n_features = build(backbone, shape, width_factor)
        self.head = nn.Linear(n_features, shape.n_classes)
        self.n_domains = shape.n_domains

    def features(self, x: Tensor) -> Tensor:
        return self.backbone(x)

    def by_domain(self, rows: Tensor) -> Tensor:
        """As (domains, samples, ...)."""
        return rows.unflatten(0, (self.n_domains, -1))


class Erm(Method):
    """Cross-entropy alone, on any backbone."""

    backbone: Backbone = "mlp2"
    width_factor: float = Field(1.0, gt=0, le=16)
    epochs: Epochs = 50
    batch_size: BatchSize = 32  # of each training subject
    lr: Positive = 1e-2
    weight_decay: Weight = 5e-4

    # Of each of the DBN's two RBMs.
    pretrain_epochs: Epochs = 10
    pretrain_batch_size: BatchSize = 32
    pretrain_lr: Positive = 1e-4

    def stages(self, context: Context) -> list[Stage]:
        return self._stages(Classifier, by_domain=context.has_domains)

    def _stages(self, model: type[Classifier], **own: Any) -> list[Stage]:
        """The backbone's pre-training, then `model`'s training, with the objective's `own` fields of a stage."""
        settings = {"backbone": self.backbone, "width_factor": self.width_factor}
        own |= {"lr": self.lr, "weight_decay": self.weight_decay}
        training = Stage("train", model, self.epochs, self.batch_size, settings, **own)
        return [self._rbm(1), self._rbm(2), training] if self.backbone == "dbn" else [training]

    def _rbm(self, layer: int) -> Stage:
        schedule = self.pretrain_epochs, self.pretrain_batch_size
        settings = {"layer": layer, "width_factor": self.width_factor}
        return Stage(f"rbm{layer}", Rbm, *schedule, settings, labelled=False, lr=self.pretrain_lr)

"""Group distributionally robust optimisation (Sagawa et al., ICLR 2020, Algorithm 1)."""

import torch
from torch import Tensor

from cate_sweep.engine.model import Batch, Metrics, Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.backbones import Backbone
from cate_sweep.methods.method import Context, Weight
from cate_sweep.methods.shared.generalization import BackboneClassifier, BackboneMethod


class GroupDroModel(BackboneClassifier):
    """A classifier whose loss is a weighted sum over subjects, with weights q that it updates at each step."""

    log_q: Tensor  # kept as a logarithm, since a weight that underflowed to 0 could never grow again

    def __init__(self, shape: Shape, backbone: Backbone, width_factor: float) -> None:
        super().__init__(shape, backbone, width_factor)
        self.register_buffer("log_q", torch.zeros(shape.n_domains))

    def loss(self, batch: Batch) -> Metrics:
        """Moves q towards the subjects with higher losses, and returns the accuracy and the q-weighted loss."""
        logits = self(batch.x)
        losses = self.by_domain(self.label_loss(logits, batch.y, reduction="none")).mean(1)
        self.log_q.copy_((self.log_q + self.knob("group_lr") * losses.detach()).log_softmax(0))
        return self.label_metrics(logits, batch.y) | {"loss": (self.log_q.exp() * losses).sum()}


class GroupDro(BackboneMethod):
    """Shifts weight, step by step, to the subjects with the highest loss."""

    group_lr: Weight = 0.1  # η. At 1, the weights leap from one subject to another

    def stages(self, context: Context) -> list[Stage]:
        return self._stages(GroupDroModel, by_domain=True, knobs={"group_lr": self.group_lr})

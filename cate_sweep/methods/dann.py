"""Domain-adversarial training (Ganin et al., JMLR 2016)."""

import torch
import torch.nn.functional as F
from torch import nn

from cate_sweep.engine.model import Batch, Metrics, Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.errors import Mismatch
from cate_sweep.methods.backbones import Backbone
from cate_sweep.methods.method import Context, Weight
from cate_sweep.methods.shared.generalization import BackboneClassifier, BackboneMethod
from cate_sweep.methods.shared.reversal import reverse_gradient

_WIDTH = 256


def _hidden(n_in: int) -> list[nn.Module]:
    """Returns one hidden layer of the discriminator: a linear layer, BatchNorm and ReLU."""
    return [nn.Linear(n_in, _WIDTH), nn.BatchNorm1d(_WIDTH), nn.ReLU()]


class DannModel(BackboneClassifier):
    """A classifier with a domain discriminator behind a gradient reversal layer.

    The domains are the batch's subjects or, where it has only one, that subject and the source corpus.
    """

    def __init__(self, shape: Shape, backbone: Backbone, width_factor: float) -> None:
        super().__init__(shape, backbone, width_factor)
        self.against_source = shape.n_domains == 1
        self.n_domains = max(shape.n_domains, 2)
        hidden = *_hidden(self.head.in_features), *_hidden(_WIDTH)
        self.discriminator = nn.Sequential(*hidden, nn.Linear(_WIDTH, self.n_domains))

    def loss(self, batch: Batch) -> Metrics:
        """Returns the label metrics and the discriminator's cross-entropy, which is also added to the loss."""
        z = self.features(torch.cat([batch.x, batch.other]) if self.against_source else batch.x)
        metrics = self.label_metrics(self.head(z[: batch.x.shape[0]]), batch.y)
        domain = torch.arange(z.shape[0], device=z.device) // (z.shape[0] // self.n_domains)
        predictions = self.discriminator(reverse_gradient(z, self.knob("adversary_weight")))
        domain_loss = F.cross_entropy(predictions, domain)
        return metrics | {"loss": metrics["loss"] + domain_loss, "domain_loss": domain_loss}


class Dann(BackboneMethod):
    """Learns features from which a discriminator cannot tell the subject, or the source from the target."""

    adversary_weight: Weight = 1.0  # λ

    def stages(self, context: Context) -> list[Stage]:
        """Returns stages whose domains are the subjects, or else source and target, or raises `Mismatch`."""
        knobs = {"adversary_weight": self.adversary_weight}
        if context.has_domains:
            return self._stages(DannModel, by_domain=True, knobs=knobs)
        if context.has_source:
            return self._stages(DannModel, companion="source", knobs=knobs)
        raise Mismatch(
            "needs two domains to tell apart, but here a model trains on one subject alone. "
            "Add a second dataset as the task's 'source'."
        )

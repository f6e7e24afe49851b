"""Mixup (Zhang et al., ICLR 2018), between subjects as in DomainBed."""

import torch
from torch import Tensor

from cate_sweep.engine.model import Batch
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.method import Context, Positive
from cate_sweep.methods.shared.beta import symmetric_beta
from cate_sweep.methods.shared.generalization import BackboneClassifier, BackboneMethod


class MixupModel(BackboneClassifier):
    """A classifier that trains on blends of two samples and of their labels."""

    def loss(self, batch: Batch) -> Tensor:
        """Returns the cross-entropy on blended samples and labels.

        The subjects, or the samples of a lone subject, are put in a random circular order, and each is mixed with the
        next.
        """
        n_groups = self.n_domains if self.n_domains > 1 else batch.x.shape[0]
        ring = torch.rand(n_groups, device=batch.x.device).argsort()
        partner = ring.roll(-1).index_select(0, ring.argsort())
        shares = symmetric_beta(self.knob("mixup_alpha"), n_groups)

        def mix(rows: Tensor) -> Tensor:
            groups = self.by_domain(rows) if self.n_domains > 1 else rows[:, None]
            share = shares.view(-1, *[1] * rows.ndim)
            return (share * groups + (1 - share) * groups.index_select(0, partner)).flatten(0, 1)

        is_class = batch.y[:, None] == torch.arange(self.head.out_features, device=batch.y.device)
        return self.label_loss(self(mix(batch.x)), mix(is_class.to(shares.dtype)))


class Mixup(BackboneMethod):
    """Trains on blends of two subjects' samples, with their labels blended alike."""

    mixup_alpha: Positive = 0.2

    def stages(self, context: Context) -> list[Stage]:
        return self._stages(MixupModel, by_domain=context.has_domains, knobs={"mixup_alpha": self.mixup_alpha})

"""Mixup contrastive learning (Wickstrøm et al., Pattern Recognition Letters 2022)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from cate_sweep.engine.model import Batch
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.method import Context, Positive
from cate_sweep.methods.shared.beta import symmetric_beta
from cate_sweep.methods.shared.contrastive import ContrastiveEncoder, ContrastiveMethod


class ContrastiveMixupModel(ContrastiveEncoder):
    """An encoder that learns to tell which two samples a blend was made from, and in what shares."""

    def loss(self, batch: Batch) -> Tensor:
        """Blends each sample with a random partner, and returns the share-weighted loss of identifying both."""
        x = batch.x
        partner = torch.rand(x.shape[0], device=x.device).argsort()
        share = symmetric_beta(self.knob("mixup_alpha"), 1)[0]
        z, z_mixed = map(F.normalize, self.project(x, share * x + (1 - share) * x.index_select(0, partner)))
        # The second batch is the first in another order, so its B scores repeat these, and each has half the odds.
        log_p = (z_mixed / self.knob("temperature") @ z.T).log_softmax(1) - math.log(2)
        return -(share * log_p.diagonal() + (1 - share) * log_p.gather(1, partner[:, None])[:, 0]).mean()


class ContrastiveMixup(ContrastiveMethod):
    """Pre-trains by telling which two source samples were blended, and in what shares; then fine-tunes."""

    temperature: Positive = 0.5
    mixup_alpha: Positive = 1.0

    def stages(self, context: Context) -> list[Stage]:
        knobs = {"temperature": self.temperature, "mixup_alpha": self.mixup_alpha}
        return [self._pretraining(ContrastiveMixupModel, knobs), self._finetuning()]

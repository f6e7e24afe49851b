"""Representation self-challenging (Huang et al., ECCV 2020)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cate_sweep.engine.model import Batch, Metrics, Stage, classification
from cate_sweep.methods.erm import Classifier, Erm
from cate_sweep.methods.method import Context, Share

_ROUNDING = 1e-3  # of a place in a row: two thirds of 255 must be 170 in every dtype


def below_top(values: Tensor, share: Tensor) -> Tensor:
    """Which lie strictly below their row's interpolated quantile 1 - share, and so below the next value up from it."""
    place = ((1 - share) * (values.shape[-1] - 1) - _ROUNDING).ceil().long()
    return values < values.sort(-1).values.index_select(-1, place[None])


class Challenged(Classifier):
    def loss(self, batch: Batch) -> Metrics:
        z, y = self.features(batch.x), batch.y
        # A logit's gradient with respect to z is its class's row of the head, so a class has one mask.
        kept = below_top(self.head.weight.detach(), self.knob("drop_features")).to(z.dtype)
        whole, muted = self.head(z), self.head(z * kept.index_select(0, y))
        harm = (whole.softmax(1) - muted.softmax(1)).detach().gather(1, y[:, None])[:, 0]
        spared = below_top(harm, self.knob("drop_samples"))
        return classification(whole, y) | {"loss": F.cross_entropy(torch.where(spared[:, None], whole, muted), y)}


class Rsc(Erm):
    """Mutes the features that a prediction leans on most, so that the others must serve."""

    drop_features: Share = 1 / 3
    drop_samples: Share = 1 / 3

    def stages(self, context: Context) -> list[Stage]:
        knobs = {"drop_features": self.drop_features, "drop_samples": self.drop_samples}
        return self._stages(Challenged, by_domain=context.has_domains, knobs=knobs)

"""Representation self-challenging (Huang et al., ECCV 2020)."""

import torch
from torch import Tensor

from cate_sweep.engine.model import Batch, Metrics
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.method import Context, Share
from cate_sweep.methods.shared.generalization import BackboneClassifier, BackboneMethod

_ROUNDING = 1e-3  # absorbs rounding in an index, so that two thirds of 255 is 170 in every dtype


def below_top(values: Tensor, share: Tensor) -> Tensor:
    """Returns a mask of the values that lie strictly below their row's interpolated quantile at 1 - share."""
    place = ((1 - share) * (values.shape[-1] - 1) - _ROUNDING).ceil().long()
    return values < values.sort(-1).values.index_select(-1, place[None])


class RscModel(BackboneClassifier):
    """A classifier that mutes its most useful features, for the samples on which that hurts most."""

    def loss(self, batch: Batch) -> Metrics:
        """Returns the accuracy on all features, and the loss with the top features muted where that hurts most."""
        z, y = self.features(batch.x), batch.y
        # A logit's gradient with respect to z is its class's row of the head, so a class has one mask.
        kept = below_top(self.head.weight.detach(), self.knob("drop_features")).to(z.dtype)
        whole, muted = self.head(z), self.head(z * kept.index_select(0, y))
        harm = (whole.softmax(1) - muted.softmax(1)).detach().gather(1, y[:, None])[:, 0]
        spared = below_top(harm, self.knob("drop_samples"))
        return self.label_metrics(whole, y) | {"loss": self.label_loss(torch.where(spared[:, None], whole, muted), y)}


class Rsc(BackboneMethod):
    """Mutes the features that a prediction relies on most, so that the others become useful too."""

    drop_features: Share = 1 / 3
    drop_samples: Share = 1 / 3

    def stages(self, context: Context) -> list[Stage]:
        knobs = {"drop_features": self.drop_features, "drop_samples": self.drop_samples}
        return self._stages(RscModel, by_domain=context.has_domains, knobs=knobs)

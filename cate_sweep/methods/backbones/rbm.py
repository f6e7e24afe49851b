"""Pre-training a DBN, one RBM after another, by contrastive divergence (Hinton et al., Neural Computation 2006)."""

from collections.abc import Mapping
from itertools import islice
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cate_sweep.engine.model import Batch, Metrics, Model, Shape
from cate_sweep.methods.backbones import build


class Rbm(Model):
    """The RBM that pre-trains layer 1 or 2 of the DBN, while the layer below it is frozen.

    The first has Gaussian visible units, since features are real numbers.
    """

    def __init__(self, shape: Shape, layer: int, width_factor: float) -> None:
        super().__init__()
        self.layer, self.gaussian = layer, layer == 1
        self.backbone = nn.Sequential(*islice(build("dbn", shape, width_factor)[0], layer + 1))
        self.backbone[:layer].requires_grad_(False)
        nn.init.xavier_uniform_(self.up.weight)  # the weights serve both ways, so both widths set their scale
        self.visible_bias = nn.Parameter(torch.zeros(self.up.in_features))

    @property
    def up(self) -> nn.Linear:
        """The linear layer from this RBM's visible units to its hidden units."""
        return cast(nn.Linear, self.get_submodule(f"backbone.{self.layer}.0"))

    def inherit(self, weights: Mapping[str, Tensor]) -> None:
        """Loads the previous RBM's weights, except for its visible bias."""
        super().inherit({name: weight for name, weight in weights.items() if name != "visible_bias"})

    def loss(self, batch: Batch) -> Metrics:
        """Returns the reconstruction error and, as the loss, the free energy of the data less that of its
        reconstruction.

        With the reconstruction held fixed, the gradient of that difference is the CD-1 update.
        """
        visible = self.backbone[: self.layer](batch.x)
        drive = self.up(visible)
        with torch.no_grad():
            hidden = (torch.rand_like(drive) < drive.sigmoid()).to(drive.dtype)
            dreamt = F.linear(hidden, self.up.weight.T, self.visible_bias)
            dreamt = dreamt if self.gaussian else dreamt.sigmoid()
        gap = self._free_energy(visible, drive) - self._free_energy(dreamt, self.up(dreamt))
        return {"loss": gap.mean(), "reconstruction_error": (visible - dreamt).square().mean()}

    def _free_energy(self, visible: Tensor, drive: Tensor) -> Tensor:
        """Returns each sample's free energy. `drive` is the hidden units' input, `self.up(visible)`."""
        own = (visible - self.visible_bias).square() / 2 if self.gaussian else -visible * self.visible_bias
        return own.sum(1) - F.softplus(drive).sum(1)

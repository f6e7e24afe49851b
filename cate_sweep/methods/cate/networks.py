"""CATE's networks and losses (Eq. 8-32)."""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cate_sweep.engine.model import Batch, Dropout, Metrics, Model, Shape
from cate_sweep.methods.cate.views import WaveletView, noise_scale
from cate_sweep.methods.shared.layers import Extractor, Head

RESIDUAL_SCALE = 0.1  # α


class Pretraining(Model):
    """The extractor, trained to give two perturbed views of a sample the same features (Eq. 9-14)."""

    def __init__(self, shape: Shape, d_model: int, wavelet: str) -> None:
        super().__init__()
        self.extractor = Extractor(shape, d_model)
        self.wavelet_view = WaveletView(shape.sample[-1], wavelet)

    def views(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the NERM view, the WTRM view and the scale of the noise. A view that is switched off is `x`."""
        scale = noise_scale(x, self.knob("noise_cap"), self.knob("noise_gain"))
        nerm = x + torch.randn_like(x) * scale
        wtrm = self.wavelet_view(x, self.knob("mask_prob"), self.knob("keep_unmasked"))
        return nerm, torch.where(self.knob("wtrm") > 0, wtrm, x), scale

    def loss(self, batch: Batch) -> Metrics:
        """Returns the weighted loss, its alignment and style terms, the noise's scale, and whether that was capped."""
        nerm, wtrm, scale = self.views(batch.x)
        z_nerm, z_wtrm = F.normalize(self.extractor(torch.cat([nerm, wtrm]))).unflatten(0, (2, -1))
        align = 2 - 2 * (z_nerm * z_wtrm).sum(1).mean()  # Eq. 11
        style = _gram_error(z_nerm) + _gram_error(z_wtrm)  # Eq. 12
        style = torch.where(self.knob("gram_sum") > 0, style, style / batch.x.shape[0] ** 2)
        return {
            "loss": self.knob("align_weight") * align + self.knob("style_weight") * style,
            "align_loss": align,
            "style_loss": style,
            "noise_scale": scale,
            "noise_cap_bound": (scale == self.knob("noise_cap")) & (scale > 0),
        }


def _gram_error(z: Tensor) -> Tensor:
    """Returns ‖ZZᵀ - I‖². Both factors have the same gradient, so one is detached and the other counted twice."""
    gram = F.linear(z, z.detach())
    error = (gram - torch.eye(z.shape[0], dtype=z.dtype, device=z.device)).square().sum()
    return 2 * error - error.detach()


class OneTokenAttention(nn.Sequential):
    """Self-attention (Eq. 15-17). Over one token the softmax is 1, which leaves the value and output projections."""

    def __init__(self, d_model: int) -> None:
        value, output = nn.Linear(d_model, d_model), nn.Linear(d_model, d_model)
        bound = math.sqrt(6 / (4 * d_model))  # as nn.MultiheadAttention starts: Xavier over Q, K and V together
        nn.init.uniform_(value.weight, -bound, bound)
        nn.init.zeros_(value.bias)
        nn.init.zeros_(output.bias)
        super().__init__(value, output)


class Residual(nn.Module):
    """Adds a small share of a block's output to its input, and normalises the sum."""

    def __init__(self, block: nn.Module, d_model: int) -> None:
        super().__init__()
        self.block, self.norm = block, nn.LayerNorm(d_model)

    def forward(self, h: Tensor) -> Tensor:
        return self.norm(h + RESIDUAL_SCALE * self.block(h))


def _feed_forward(d_model: int) -> nn.Module:
    """Returns the feed-forward block of the WTRM encoder (Eq. 24)."""
    widen, narrow = nn.Linear(d_model, 4 * d_model, bias=False), nn.Linear(4 * d_model, d_model, bias=False)
    return nn.Sequential(widen, Dropout(), nn.GELU(), narrow, Dropout())


class Classifier(Model):
    """The fine-tuned model: an encoder for each of the `branches`, their weighted sum, and a head (Eq. 18-30)."""

    def __init__(self, shape: Shape, d_model: int, d_hidden: int, branches: tuple[str, ...]) -> None:
        super().__init__()

        def encoder(*blocks: nn.Module) -> nn.Sequential:  # pooling over one token does nothing
            residuals = [Residual(block, d_model) for block in (OneTokenAttention(d_model), *blocks)]
            return nn.Sequential(Extractor(shape, d_model), *residuals, nn.LayerNorm(d_model))

        # Both are built, so that every variant starts from the same weights.
        encoders = {"nerm": encoder(), "wtrm": encoder(_feed_forward(d_model))}  # Eq. 18-20 and 21-26
        self.encoders = nn.ModuleDict({name: encoders[name] for name in branches})
        self.head = Head(d_model, d_hidden, shape.n_classes)

    def features(self, x: Tensor) -> Tensor:
        z = [encoder(x) for encoder in self.encoders.values()]
        if len(z) == 1:
            return z[0]
        ratio = self.knob("fusion_ratio")
        return ratio * z[0] + (1 - ratio) * z[1]  # Eq. 27

    def inherit(self, weights: Mapping[str, Tensor]) -> None:
        """Starts each encoder from its own copy of the pre-trained extractor."""
        extractor = {name.removeprefix("extractor."): weight for name, weight in weights.items()}
        for name in self.encoders:
            self.get_submodule(f"encoders.{name}.0").load_state_dict(extractor)

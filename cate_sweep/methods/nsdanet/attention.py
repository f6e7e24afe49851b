"""EEG-TransNet's encoder, and the attention of Non-stationary Transformers (Liu et al. 2022) in it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cate_sweep.engine.model import Dropout

_PROJECTOR_WIDTH = 128
_MAX_LOG_TAU = 5.0

Factors = tuple[Tensor, Tensor]  # τ of shape (batch, 1), and Δ of shape (batch, tokens)


class Attention(nn.Module):
    """Multi-head self-attention, softmax((τ QKᵀ + Δ) / √d) V. Without factors, τ is 1 and Δ is 0."""

    def __init__(self, d_model: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.output = nn.Linear(d_model, 3 * d_model), nn.Linear(d_model, d_model)

    def forward(self, x: Tensor, factors: Factors | None) -> Tensor:
        # Tokens go last: a head is only a few numbers wide, too few to fill a CPU's vectors.
        q, k, v = self.project(x).mT.unflatten(1, (3, self.heads, -1)).unbind(1)
        scale = q.shape[2] ** -0.5
        if factors:  # Δ joins the product as one more dimension, so neither factor costs a pass over the scores
            tau, delta = (factor[:, None, None] for factor in factors)
            ones = torch.ones_like(q[:, :, :1])
            q, k = torch.cat([tau * q, ones], 2), torch.cat([k, delta * ones], 2)
        weights = (k.mT @ (scale * q)).softmax(-2)
        return self.output((v @ weights).flatten(1, 2).mT)


class Layer(nn.Module):
    """One Transformer layer: attention and a feed-forward network, each normalised first and with a residual."""

    def __init__(self, d_model: int, heads: int) -> None:
        super().__init__()
        self.norm, self.attention, self.dropout = nn.LayerNorm(d_model), Attention(d_model, heads), Dropout()
        widen, narrow = nn.Linear(d_model, 4 * d_model), nn.Linear(4 * d_model, d_model)
        self.feed_forward = nn.Sequential(nn.LayerNorm(d_model), widen, nn.GELU(), Dropout(), narrow, Dropout())

    def forward(self, x: Tensor, factors: Factors | None) -> Tensor:
        x = x + self.dropout(self.attention(self.norm(x), factors))
        return x + self.feed_forward(x)


class Encoder(nn.ModuleList):
    """A stack of Transformer layers, which all get the same factors."""

    def __init__(self, d_model: int, heads: int, depth: int) -> None:
        super().__init__(Layer(d_model, heads) for _ in range(depth))

    def forward(self, x: Tensor, factors: Factors | None = None) -> Tensor:
        for layer in self:
            x = layer(x, factors)
        return x


class Projector(nn.Module):
    """Predicts log τ or Δ from the tokens and from their standard deviation or mean."""

    def __init__(self, n_tokens: int, d_model: int, n_outputs: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(n_tokens, 1, 3, bias=False)
        first, second = nn.Linear(2 * d_model, _PROJECTOR_WIDTH), nn.Linear(_PROJECTOR_WIDTH, _PROJECTOR_WIDTH)
        self.mlp = nn.Sequential(
            first, nn.ReLU(), second, nn.ReLU(), nn.Linear(_PROJECTOR_WIDTH, n_outputs, bias=False)
        )

    def forward(self, x: Tensor, statistic: Tensor) -> Tensor:
        summary = self.convolution(F.pad(x, (1, 1), mode="circular"))
        return self.mlp(torch.cat([summary, statistic], 1).flatten(1))


class Nonstationary(nn.Module):
    """Runs an encoder with τ and Δ, which carry the statistics that standardising the tokens removes."""

    def __init__(self, n_tokens: int, d_model: int, standardise: bool) -> None:
        super().__init__()
        self.standardise = standardise
        self.log_tau, self.delta = Projector(n_tokens, d_model, 1), Projector(n_tokens, d_model, n_tokens)

    def forward(self, x: Tensor, encoder: Encoder) -> Tensor:
        fixed = x.detach()
        mu = fixed.mean(1, keepdim=True)
        sigma = ((fixed - mu).square().mean(1, keepdim=True) + 1e-5).sqrt()
        tau = self.log_tau(fixed, sigma).clamp(-_MAX_LOG_TAU, _MAX_LOG_TAU).exp()
        factors = tau, self.delta(fixed, mu)
        return encoder((x - mu) / sigma, factors) * sigma + mu if self.standardise else encoder(x, factors)

"""The Transformer encoder of EEG Conformer, which EEG-TransNet and NSDANet took over."""

import torch
from torch import Tensor, nn

from cate_sweep.engine.model import Dropout
from cate_sweep.errors import InputError

_MAX_TOKENS = 512  # attention's memory grows with their square

Factors = tuple[Tensor, Tensor]  # τ of shape (batch, 1), and Δ of shape (batch, tokens)


class Attention(nn.Module):
    """Multi-head self-attention, softmax((τ QKᵀ + Δ) / √d) V. Without factors, τ is 1 and Δ is 0.

    If `drops_weights`, dropout applies to the softmax's output.
    """

    def __init__(self, d_model: int, heads: int, drops_weights: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.output = nn.Linear(d_model, 3 * d_model), nn.Linear(d_model, d_model)
        self.dropout = Dropout() if drops_weights else nn.Identity()

    def forward(self, x: Tensor, factors: Factors | None) -> Tensor:
        # Tokens go last: a head is only a few numbers wide, too few to fill a CPU's vectors.
        q, k, v = self.project(x).mT.unflatten(1, (3, self.heads, -1)).unbind(1)
        scale = q.shape[2] ** -0.5
        if factors:  # Δ joins the product as one more dimension, so neither factor costs a pass over the scores
            tau, delta = (factor[:, None, None] for factor in factors)
            ones = torch.ones_like(q[:, :, :1])
            q, k = torch.cat([tau * q, ones], 2), torch.cat([k, delta * ones], 2)
        weights = self.dropout((k.mT @ (scale * q)).softmax(-2))
        return self.output((v @ weights).flatten(1, 2).mT)


class Layer(nn.Module):
    """One Transformer layer: attention and a feed-forward network, each normalised first and with a residual."""

    def __init__(self, d_model: int, heads: int, drops_weights: bool) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(d_model), Attention(d_model, heads, drops_weights)
        self.dropout = Dropout()
        widen, narrow = nn.Linear(d_model, 4 * d_model), nn.Linear(4 * d_model, d_model)
        self.feed_forward = nn.Sequential(nn.LayerNorm(d_model), widen, nn.GELU(), Dropout(), narrow, Dropout())

    def forward(self, x: Tensor, factors: Factors | None) -> Tensor:
        x = x + self.dropout(self.attention(self.norm(x), factors))
        return x + self.feed_forward(x)


class Encoder(nn.ModuleList):
    """A stack of Transformer layers over (batch, tokens, d_model), which all get the same factors."""

    def __init__(self, d_model: int, heads: int, depth: int, drops_weights: bool = False) -> None:
        super().__init__(Layer(d_model, heads, drops_weights) for _ in range(depth))

    def forward(self, x: Tensor, factors: Factors | None = None) -> Tensor:
        for layer in self:
            x = layer(x, factors)
        return x


def refuse_too_many_tokens(n_tokens: int, n_times: int) -> None:
    """Raises `InputError` if a window of `n_times` samples gives more tokens than attention has memory for."""
    if n_tokens > _MAX_TOKENS:
        raise InputError(
            f"a window of {n_times:,} samples gives {n_tokens:,} tokens, and the limit is {_MAX_TOKENS}. "
            "Raise pool_stride, or cut shorter windows."
        )

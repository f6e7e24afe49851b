"""The factors τ and Δ of Non-stationary Transformers (Liu et al. 2022), for the attention of an encoder."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cate_sweep.methods.shared.transformer import Encoder

_PROJECTOR_WIDTH = 128
_MAX_LOG_TAU = 5.0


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

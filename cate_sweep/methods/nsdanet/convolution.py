"""Turns raw EEG into two streams of tokens, as in EEG-TransNet."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cate_sweep.methods.shared.convolution import TemporalSpatial

KERNELS = 15, 25, 51, 65  # samples


class MultiScale(TemporalSpatial):
    """Temporal convolutions of four sizes, BatchNorm, a spatial convolution, BatchNorm and ELU."""

    def __init__(self, n_channels: int, d_model: int, kernel_scale: float) -> None:
        sizes = [2 * int(size * kernel_scale / 2) + 1 for size in KERNELS]  # odd, so that each has a centre
        temporal = [nn.Conv1d(1, d_model // len(sizes), size) for size in sizes]
        spatial = nn.Conv1d(d_model, d_model, n_channels)
        super().__init__(temporal, nn.BatchNorm1d(d_model), spatial, nn.BatchNorm1d(d_model), padding=max(sizes) // 2)

    def forward(self, x: Tensor) -> Tensor:
        """Maps (batch, channels, times) to (batch, d_model, times)."""
        return F.elu(super().forward(x))


class Pooling(nn.Module):
    """Takes the mean and the log variance of sliding windows, each as a product with an averaging matrix."""

    averaging: Tensor

    def __init__(self, n_times: int, size: int, stride: int) -> None:
        super().__init__()
        self.size = size
        lag = torch.arange(n_times) - torch.arange(0, n_times - size + 1, stride)[:, None]
        self.register_buffer("averaging", ((lag >= 0) & (lag < size)).double().T.contiguous() / size, persistent=False)

    def forward(self, h: Tensor) -> Tensor:
        """Maps (batch, d_model, times) to (batch, 2, tokens, d_model), with the means first."""
        level = h.detach().mean(-1, keepdim=True)  # centring keeps a small variance from being rounded away
        h = h - level
        mean = h @ self.averaging
        variance = (h.square() @ self.averaging - mean.square()) * (self.size / (self.size - 1))
        return torch.stack([(mean + level).mT, variance.clamp(1e-6, 1e6).log().mT], 1)

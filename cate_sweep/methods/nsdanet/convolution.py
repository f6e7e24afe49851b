"""From raw EEG to two streams of tokens, as in EEG-TransNet."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

KERNELS = 15, 25, 51, 65  # samples
_MOMENTUM = 0.1  # BatchNorm's
_WINDOWS_PER_BLOCK = 128


class TemporalSpatial(nn.Module):
    """Temporal convolutions, BatchNorm, a spatial convolution, BatchNorm and ELU.

    The first three are affine, so they run as one convolution. Their result between them, `d_model` times as large
    as the input, is never made: its batch statistics follow from the input's.
    """

    def __init__(self, n_channels: int, d_model: int, kernel_scale: float) -> None:
        super().__init__()
        sizes = [2 * int(size * kernel_scale / 2) + 1 for size in KERNELS]  # odd, so that each has a centre
        self.size = max(sizes)
        self.temporal = nn.ModuleList(nn.Conv1d(1, d_model // len(sizes), size) for size in sizes)
        self.temporal_norm = nn.BatchNorm1d(d_model, momentum=_MOMENTUM)
        self.spatial = nn.Conv1d(d_model, d_model, n_channels)
        self.spatial_norm = nn.BatchNorm1d(d_model)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, channels, times) -> (batch, d_model, times)."""
        x = F.pad(x, [self.size // 2] * 2)
        layers: list = list(self.temporal)
        filters = torch.cat([F.pad(each.weight[:, 0], [(self.size - each.kernel_size[0]) // 2] * 2) for each in layers])
        bias = torch.cat([each.bias for each in layers])

        norm = self.temporal_norm
        mean, variance = self._statistics(x, filters, bias)
        gain = norm.weight * (variance + norm.eps).rsqrt()
        shift = norm.bias + gain * (bias - mean)

        kernel = self.spatial.weight.mT @ (gain[:, None] * filters)
        offset = self.spatial.weight.sum(-1) @ shift + self.spatial.bias
        return F.elu(self.spatial_norm(F.conv1d(x, kernel, offset)))

    def _statistics(self, x: Tensor, filters: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """What BatchNorm would normalise the temporal filters' outputs with."""
        running_mean, running_variance = self.temporal_norm.running_mean, self.temporal_norm.running_var
        assert running_mean is not None and running_variance is not None
        if not self.training:
            return running_mean, running_variance
        count, window_mean, covariance = _window_moments(x.flatten(0, 1), self.size)
        mean = filters @ window_mean + bias
        variance = (filters @ covariance * filters).sum(1).clamp(min=0)
        running_mean.add_(mean.detach() - running_mean, alpha=_MOMENTUM)
        running_variance.add_(variance.detach() * count / (count - 1) - running_variance, alpha=_MOMENTUM)
        return mean, variance


def _window_moments(rows: Tensor, size: int) -> tuple[int, Tensor, Tensor]:
    """The number, mean and covariance of all windows of `size` consecutive samples in the rows."""

    def products(block: Tensor) -> Tensor:  # each window's are a square on the diagonal of the block's
        return (block.T @ block).unfold(0, size, 1).unfold(1, size, 1).diagonal().sum(-1)

    per_row = rows.shape[1] - size + 1
    count = rows.shape[0] * per_row
    blocks = [rows[:, start : start + _WINDOWS_PER_BLOCK + size - 1] for start in range(0, per_row, _WINDOWS_PER_BLOCK)]
    mean = rows.mean(0).unfold(0, size, 1).mean(0)
    return count, mean, torch.stack([products(block) for block in blocks]).sum(0) / count - mean.outer(mean)


class Pooling(nn.Module):
    """The mean and the log variance of sliding windows. Averaging is a product with a matrix."""

    averaging: Tensor

    def __init__(self, n_times: int, size: int, stride: int) -> None:
        super().__init__()
        self.size = size
        lag = torch.arange(n_times) - torch.arange(0, n_times - size + 1, stride)[:, None]
        self.register_buffer("averaging", ((lag >= 0) & (lag < size)).double().T.contiguous() / size, persistent=False)

    def forward(self, h: Tensor) -> Tensor:
        """(batch, d_model, times) -> (batch, 2, tokens, d_model)."""
        level = h.detach().mean(-1, keepdim=True)  # taken off, or a small variance would be lost to rounding
        h = h - level
        mean = h @ self.averaging
        variance = (h.square() @ self.averaging - mean.square()) * (self.size / (self.size - 1))
        return torch.stack([(mean + level).mT, variance.clamp(1e-6, 1e6).log().mT], 1)

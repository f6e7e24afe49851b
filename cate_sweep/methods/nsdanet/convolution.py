"""Turns raw EEG into two streams of tokens, as in EEG-TransNet."""

from typing import Any

import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor, nn

KERNELS = 15, 25, 51, 65  # samples


class TemporalSpatial(nn.Module):
    """Temporal convolutions, BatchNorm, a spatial convolution, BatchNorm and ELU.

    The first three are affine, so they run as one convolution. The output of the temporal convolutions, which is
    `d_model` times as large as the input, is never computed: its batch statistics follow from those of the input.
    """

    def __init__(self, n_channels: int, d_model: int, kernel_scale: float) -> None:
        super().__init__()
        sizes = [2 * int(size * kernel_scale / 2) + 1 for size in KERNELS]  # odd, so that each has a centre
        self.size = max(sizes)
        self.temporal = nn.ModuleList(nn.Conv1d(1, d_model // len(sizes), size) for size in sizes)
        self.temporal_norm = nn.BatchNorm1d(d_model)
        self.spatial = nn.Conv1d(d_model, d_model, n_channels)
        self.spatial_norm = nn.BatchNorm1d(d_model)

    def forward(self, x: Tensor) -> Tensor:
        """Maps (batch, channels, times) to (batch, d_model, times)."""
        n_times, half = x.shape[-1], self.size // 2
        length = next_fast_len(n_times + 2 * half, real=True)
        x = F.pad(x, (half, length - n_times - half))
        spectrum = torch.fft.rfft(x)

        layers: list = list(self.temporal)
        filters = torch.cat([F.pad(each.weight[:, 0], [half - each.kernel_size[0] // 2] * 2) for each in layers])
        bias = torch.cat([each.bias for each in layers])
        norm: Any = self.temporal_norm
        mean, variance = norm.running_mean, norm.running_var
        if self.training:
            window_mean, covariance = _window_moments(x.flatten(0, 1), spectrum.flatten(0, 1), n_times, self.size)
            mean, variance = filters @ window_mean + bias, (filters @ covariance * filters).sum(1).clamp(min=0)
            _track(norm, mean.detach(), variance.detach(), count=x.shape[0] * x.shape[1] * n_times)
        gain = norm.weight * (variance + norm.eps).rsqrt()
        shift = norm.bias + gain * (bias - mean)

        kernel = self.spatial.weight.mT @ (gain[:, None] * filters)
        offset = self.spatial.weight.sum(-1) @ shift + self.spatial.bias
        h = _convolve(spectrum, kernel, length)[..., self.size - 1 : self.size - 1 + n_times]
        return F.elu(self.spatial_norm(h + offset[:, None]))


def _convolve(spectrum: Tensor, kernel: Tensor, length: int) -> Tensor:
    """Computes a circular `conv1d` from the input's spectrum, as one small matrix product for each frequency."""
    response = torch.fft.rfft(kernel.flip(-1), length)
    product = spectrum.permute(2, 0, 1).contiguous() @ response.permute(2, 1, 0).contiguous()
    return torch.fft.irfft(product.permute(1, 2, 0), length)


def _window_moments(rows: Tensor, spectrum: Tensor, n_windows: int, size: int) -> tuple[Tensor, Tensor]:
    """Returns the mean and covariance of the first `n_windows` windows of `size` samples, over all rows."""
    length, lags = rows.shape[1], torch.arange(size, device=rows.device)
    # Over all windows of a row that wraps around, a sum of products depends on the lag alone.
    autocorrelation = torch.fft.irfft(torch.view_as_real(spectrum).square().sum(0).sum(-1), length)
    products = autocorrelation[(lags[:, None] - lags).abs()]
    # Subtract the windows that start after the first `n_windows`.
    seam = torch.cat([rows[:, n_windows:], rows[:, : size - 1]], 1)
    surplus = torch.arange(length - n_windows, device=rows.device)[:, None] + lags
    products = products - (seam.T @ seam)[surplus[:, :, None], surplus[:, None]].sum(0)
    mean = rows.mean(0).unfold(0, n_windows, 1)[:size].mean(1)
    return mean, products / (rows.shape[0] * n_windows) - mean.outer(mean)


def _track(norm: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    """Updates a BatchNorm's running statistics as a call of it would."""
    norm.running_mean.add_(mean - norm.running_mean, alpha=norm.momentum)
    norm.running_var.add_(variance * count / (count - 1) - norm.running_var, alpha=norm.momentum)
    norm.num_batches_tracked.add_(1)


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

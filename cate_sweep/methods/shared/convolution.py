"""The temporal and spatial convolutions with which the networks for raw EEG begin, computed by FFT."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class TemporalSpatial(nn.Module):
    """Temporal convolutions of each channel, an optional BatchNorm, a spatial convolution and a BatchNorm.

    The first three are affine, so they run as one convolution. The output of the temporal convolutions, which holds a
    copy of the input for each filter, is never computed: its batch statistics follow from those of the input. The
    layers that are passed in hold the weights, but only the last is ever called.

    Args:
        temporal: Convolutions with one input channel, whose filters are centred on each other.
        temporal_norm: The BatchNorm of their outputs, if there is one.
        spatial: A convolution over those outputs whose kernel spans all EEG channels. It has either one group, or one
            for each temporal filter.
        spatial_norm: The BatchNorm of its outputs.
        padding: The number of zeros that the widest temporal filter sees at each end of a window.
        max_norm: The norm to which a longer spatial filter is scaled down where it is used.
    """

    def __init__(
        self,
        temporal: Sequence[nn.Conv1d],
        temporal_norm: nn.BatchNorm1d | None,
        spatial: nn.Conv1d,
        spatial_norm: nn.BatchNorm1d,
        padding: int = 0,
        max_norm: float | None = None,
    ) -> None:
        super().__init__()
        self.size = max(layer.kernel_size[0] for layer in temporal)
        self.padding, self.max_norm = padding, max_norm
        self.temporal, self.temporal_norm = nn.ModuleList(temporal), temporal_norm
        self.spatial, self.spatial_norm = spatial, spatial_norm

    def forward(self, x: Tensor) -> Tensor:
        """Maps (batch, channels, times) to (batch, spatial filters, times + 2 * padding - size + 1)."""
        x, n_outputs = _pad_for_fft(x, self.padding, self.size)
        spectrum = torch.fft.rfft(x)
        filters, bias = self._temporal_filters()
        if self.temporal_norm is not None:
            filters, bias = self._fold_norm(filters, bias, x, spectrum, n_outputs)

        weight, length = self._spatial_filters(), x.shape[-1]
        if self.spatial.groups == 1:
            product = _filter_and_mix(spectrum, weight.mT @ filters, length)
            offset = weight.sum(-1) @ bias
        else:  # each output has one temporal filter, which can just as well come after the channels are mixed
            per_filter = self.spatial.out_channels // self.spatial.groups
            product = _mix(spectrum, weight[:, 0]) * _response(filters, length).repeat_interleave(per_filter, 0)
            offset = weight.sum((1, 2)) * bias.repeat_interleave(per_filter, 0)
        if self.spatial.bias is not None:
            offset = offset + self.spatial.bias
        h = torch.fft.irfft(product, length).narrow(-1, self.size - 1, n_outputs)
        return self.spatial_norm(h + offset[:, None])

    def _temporal_filters(self) -> tuple[Tensor, Tensor]:
        """Returns all temporal filters, padded to the widest, and their biases."""
        filters, biases = [], []
        layer: Any
        for layer in self.temporal:
            margin = (self.size - layer.kernel_size[0]) // 2
            filters.append(F.pad(layer.weight[:, 0], (margin, margin)))
            biases.append(layer.weight.new_zeros(layer.out_channels) if layer.bias is None else layer.bias)
        return torch.cat(filters), torch.cat(biases)

    def _spatial_filters(self) -> Tensor:
        weight = self.spatial.weight
        if self.max_norm is None:
            return weight
        norms = torch.linalg.vector_norm(weight, dim=(1, 2), keepdim=True)
        return weight / (norms / self.max_norm).clamp(min=1)

    def _fold_norm(
        self, filters: Tensor, bias: Tensor, x: Tensor, spectrum: Tensor, n_outputs: int
    ) -> tuple[Tensor, Tensor]:
        """Returns the filters and biases whose outputs are those of the given ones after `temporal_norm`."""
        norm: Any = self.temporal_norm
        mean, variance = norm.running_mean, norm.running_var
        if self.training:
            window_mean, covariance = _window_moments(x.flatten(0, 1), spectrum.flatten(0, 1), n_outputs, self.size)
            mean, variance = filters @ window_mean + bias, (filters @ covariance * filters).sum(1).clamp(min=0)
            _track(norm, mean.detach(), variance.detach(), count=x.shape[0] * x.shape[1] * n_outputs)
        gain = norm.weight * (variance + norm.eps).rsqrt()
        return gain[:, None] * filters, norm.bias + gain * (bias - mean)


class Separable(nn.Module):
    """A filter for each channel, padded by half of its size at each end, and then a mix of the channels."""

    def __init__(self, n_channels: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.depthwise = nn.Conv1d(n_channels, n_channels, size, groups=n_channels, bias=False)
        self.pointwise = nn.Conv1d(n_channels, n_channels, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x, n_outputs = _pad_for_fft(x, self.size // 2, self.size)
        product = torch.fft.rfft(x) * _response(self.depthwise.weight[:, 0], x.shape[-1])
        filtered = torch.fft.irfft(product, x.shape[-1]).narrow(-1, self.size - 1, n_outputs)
        return self.pointwise.weight[..., 0].expand(x.shape[0], -1, -1) @ filtered


def _pad_for_fft(x: Tensor, padding: int, size: int) -> tuple[Tensor, int]:
    """Pads both ends, and the last further, to a length that suits the FFT. Also returns a filter's output length."""
    from scipy.fft import next_fast_len

    padded = x.shape[-1] + 2 * padding
    surplus = next_fast_len(padded, real=True) - padded
    return F.pad(x, (padding, padding + surplus)), padded - size + 1


def _response(filters: Tensor, length: int) -> Tensor:
    """Returns the frequency responses of filters that are laid out as for `conv1d`."""
    return torch.fft.rfft(filters.flip(-1), length)


def _mix(spectrum: Tensor, weight: Tensor) -> Tensor:
    """Mixes the channels of a (batch, channels, frequencies) spectrum with the same real weights at all frequencies."""
    mixed = weight.expand(spectrum.shape[0], -1, -1) @ torch.view_as_real(spectrum).flatten(2)
    return torch.view_as_complex(mixed.unflatten(2, (-1, 2)))


def _filter_and_mix(spectrum: Tensor, kernel: Tensor, length: int) -> Tensor:
    """Applies an (outputs, channels, size) kernel to a spectrum, as one small matrix product for each frequency."""
    (n_outputs, n_channels, size), n_frequencies = kernel.shape, spectrum.shape[-1]
    # There are far fewer taps than filters, so the filters' responses are summed from those of single taps.
    taps = _response(torch.eye(size, dtype=kernel.dtype, device=kernel.device), length)
    response = taps.T @ kernel.permute(2, 1, 0).flatten(1).to(taps.dtype)
    by_frequency = _transposed(spectrum.flatten(0, 1)).view(n_frequencies, -1, n_channels)
    product = by_frequency @ response.view(n_frequencies, n_channels, n_outputs)
    return _transposed(product.flatten(1)).view(-1, n_outputs, n_frequencies)


def _transposed(matrix: Tensor) -> Tensor:
    """Returns a contiguous transpose. The detour through one dimension makes its gradient contiguous too."""
    return matrix.flatten().view_as(matrix).T.contiguous()


def _window_moments(rows: Tensor, spectrum: Tensor, n_windows: int, size: int) -> tuple[Tensor, Tensor]:
    """Returns the mean and covariance of the first `n_windows` windows of `size` samples, over all rows."""
    length, lags = rows.shape[1], torch.arange(size, device=rows.device)
    # Over all windows of a row that wraps around, a sum of products depends on the lag alone.
    autocorrelation = torch.fft.irfft(torch.view_as_real(spectrum).square().sum(0).sum(-1), length)
    products = autocorrelation[(lags[:, None] - lags).abs()]
    # Subtract the windows that start after the first `n_windows`.
    seam = torch.cat([rows[:, n_windows:], rows[:, : size - 1]], 1)
    blocks = (seam.T @ seam).unfold(0, size, 1).unfold(1, size, 1)
    products = products - blocks.diagonal().sum(-1)
    mean = rows.mean(0).unfold(0, n_windows, 1)[:size].mean(1)
    return mean, products / (rows.shape[0] * n_windows) - mean.outer(mean)


def _track(norm: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    """Updates a BatchNorm's running statistics as a call of it would."""
    norm.running_mean.add_(mean - norm.running_mean, alpha=norm.momentum)
    norm.running_var.add_(variance * count / (count - 1) - norm.running_var, alpha=norm.momentum)
    norm.num_batches_tracked.add_(1)

"""The shallow ConvNet of Schirrmeister et al. (Human Brain Mapping 2017)."""

from typing import cast

from torch import Tensor, nn

from cate_sweep.engine.model import Dropout, Shape
from cate_sweep.methods.backbones.pooling import AveragePool, refuse_short_window
from cate_sweep.methods.shared.convolution import TemporalSpatial

_SMALLEST_POWER = 1e-6  # keeps the logarithm finite


class LogPower(AveragePool):
    """Takes the logarithm of the mean square of each sliding window."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.square()).clamp(min=_SMALLEST_POWER).log()


def shallow_convnet(
    shape: Shape, filters: int = 40, kernel_size: int = 25, pool_size: int = 75, pool_stride: int = 15
) -> tuple[nn.Sequential, int]:
    """Returns the network, which learns the log band powers of FBCSP, and its number of features."""
    n_channels, n_times = shape.sample
    sizes = f"kernel_size {kernel_size} and pool_size {pool_size}"
    refuse_short_window("shallow_convnet", n_times, kernel_size + pool_size - 1, sizes)

    temporal, spatial = nn.Conv1d(1, filters, kernel_size), nn.Conv1d(filters, filters, n_channels, bias=False)
    nn.init.xavier_uniform_(temporal.weight)
    nn.init.xavier_uniform_(spatial.weight)
    nn.init.zeros_(cast(Tensor, temporal.bias))
    convolution = TemporalSpatial([temporal], None, spatial, nn.BatchNorm1d(filters))
    power = LogPower(pool_size, pool_stride)
    return nn.Sequential(convolution, power, Dropout(), nn.Flatten()), filters * power.count(n_times - kernel_size + 1)

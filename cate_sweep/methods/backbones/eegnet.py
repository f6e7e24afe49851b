"""EEGNet (Lawhern et al., Journal of Neural Engineering 2018)."""

from functools import partial

from torch import nn

from cate_sweep.engine.model import Dropout, Shape
from cate_sweep.methods.backbones.pooling import AveragePool, refuse_short_window
from cate_sweep.methods.shared.convolution import Separable, TemporalSpatial

_FIRST_POOL, _SECOND_POOL = 4, 8
_batch_norm = partial(nn.BatchNorm1d, momentum=0.01, eps=1e-3)  # Keras's defaults, with which the authors trained


def eegnet(
    shape: Shape, filters: int = 8, spatial_filters: int = 2, kernel_size: int = 64, separable_size: int = 16
) -> tuple[nn.Sequential, int]:
    """Returns the network and its number of features. The paper calls `filters` F1, and `spatial_filters` D."""
    n_channels, n_times = shape.sample
    width = filters * spatial_filters
    # Padding by half of an even kernel makes its output one sample longer than its input.
    first_gain, second_gain = 1 - kernel_size % 2, 1 - separable_size % 2
    refuse_short_window("eegnet", n_times, least=_FIRST_POOL * (_SECOND_POOL - second_gain) - first_gain)
    n_pooled = ((n_times + first_gain) // _FIRST_POOL + second_gain) // _SECOND_POOL

    temporal = nn.Conv1d(1, filters, kernel_size, bias=False)
    spatial = nn.Conv1d(filters, width, n_channels, groups=filters, bias=False)
    nn.init.xavier_uniform_(spatial.weight)
    network = nn.Sequential(
        TemporalSpatial([temporal], _batch_norm(filters), spatial, _batch_norm(width), kernel_size // 2, max_norm=1),
        nn.ELU(inplace=True),
        AveragePool(_FIRST_POOL, _FIRST_POOL),
        Dropout(),
        Separable(width, separable_size),
        _batch_norm(width),
        nn.ELU(inplace=True),
        AveragePool(_SECOND_POOL, _SECOND_POOL),
        Dropout(),
        nn.Flatten(),
    )
    return network, width * n_pooled

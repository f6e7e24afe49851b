"""EEG Conformer (Song et al., IEEE Transactions on Neural Systems and Rehabilitation Engineering 2023)."""

from torch import Tensor, nn

from cate_sweep.engine.model import Dropout, Shape
from cate_sweep.methods.backbones.pooling import AveragePool, refuse_short_window
from cate_sweep.methods.shared.convolution import TemporalSpatial
from cate_sweep.methods.shared.transformer import Encoder, refuse_too_many_tokens

HEADS = 10
_HIDDEN, _FEATURES = 256, 32  # the widths of the classifier's two hidden layers


class Projection(nn.Linear):
    """Turns (batch, filters, times) into tokens shaped (batch, times, d_model)."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mT)


def eeg_conformer(
    shape: Shape,
    d_model: int = 40,
    heads: int = HEADS,
    depth: int = 6,
    kernel_size: int = 25,
    pool_size: int = 75,
    pool_stride: int = 15,
) -> tuple[nn.Sequential, int]:
    """Returns the network, up to the classifier's last hidden layer, and its number of features."""
    n_channels, n_times = shape.sample
    sizes = f"kernel_size {kernel_size} and pool_size {pool_size}"
    refuse_short_window("eeg_conformer", n_times, kernel_size + pool_size - 1, sizes)
    pool = AveragePool(pool_size, pool_stride)
    n_tokens = pool.count(n_times - kernel_size + 1)
    refuse_too_many_tokens(n_tokens, n_times)

    temporal, spatial = nn.Conv1d(1, d_model, kernel_size), nn.Conv1d(d_model, d_model, n_channels)
    convolution = TemporalSpatial([temporal], None, spatial, nn.BatchNorm1d(d_model))
    tokens = convolution, nn.ELU(), pool, Dropout(), Projection(d_model, d_model)
    encoder = Encoder(d_model, heads, depth, drops_weights=True)
    first = nn.Linear(n_tokens * d_model, _HIDDEN), nn.ELU(), nn.Dropout(0.5)
    second = nn.Linear(_HIDDEN, _FEATURES), nn.ELU(), nn.Dropout(0.3)
    return nn.Sequential(*tokens, encoder, nn.Flatten(), *first, *second), _FEATURES

"""NSDANet's network and loss."""

import torch
from torch import Tensor, nn

from cate_sweep.engine.augmentation import recombine
from cate_sweep.engine.model import Batch, Dropout, Metrics, Model, Shape
from cate_sweep.errors import InputError
from cate_sweep.methods.nsdanet.attention import Nonstationary
from cate_sweep.methods.nsdanet.convolution import MultiScale, Pooling
from cate_sweep.methods.nsdanet.discrepancy import discrepancy
from cate_sweep.methods.shared.reversal import reverse_gradient
from cate_sweep.methods.shared.transformer import Encoder, refuse_too_many_tokens


class Network(Model):
    """EEG-TransNet with optional non-stationary attention, recombination, and adaptation to unlabelled test data."""

    def __init__(
        self,
        shape: Shape,
        d_model: int,
        heads: int,
        depth: int,
        kernel_scale: float,
        pool_size: int,
        pool_stride: int,
        nonstationary: bool,
        standardise: bool,
        adapts: bool,
        segments: int | None,
    ) -> None:
        super().__init__()
        self.n_classes, self.adapts, self.segments = shape.n_classes, adapts, segments
        n_tokens = _count_tokens(shape, pool_size, pool_stride, segments)
        n_channels, n_times = shape.sample
        self.convolution = MultiScale(n_channels, d_model, kernel_scale)
        self.pooling = nn.Sequential(Pooling(n_times, pool_size, pool_stride), Dropout())
        self.encoder = Encoder(d_model, heads, depth)
        self.fusion = nn.Sequential(nn.Conv1d(2 * n_tokens, n_tokens, 1), nn.BatchNorm1d(n_tokens), nn.ELU())
        self.head = nn.Linear(n_tokens * d_model, shape.n_classes)
        # Built last, so that the rest starts from the same weights with either attention.
        self.nonstationary = Nonstationary(n_tokens, d_model, standardise) if nonstationary else None

    def features(self, x: Tensor) -> Tensor:
        tokens = self.pooling(self.convolution(x)).flatten(0, 1)  # both streams, as one batch
        tokens = self.nonstationary(tokens, self.encoder) if self.nonstationary else self.encoder(tokens)
        return self.fusion(tokens.unflatten(0, (-1, 2)).flatten(1, 2)).flatten(1)

    def loss(self, batch: Batch) -> Metrics:
        """Returns the label metrics, on recombined clips too if there are any.

        With adaptation, it also returns the discrepancy to the test batch as "nwd", and subtracts it, weighted, from
        the loss.
        """
        x, y, n = batch.x, batch.y, batch.x.shape[0]
        if self.segments:
            new_x, new_y = recombine(x, y, self.n_classes, self.segments)
            x, y = torch.cat([x, new_x]), torch.cat([y, new_y])
        if not self.adapts:
            return self.label_metrics(self(x), y)

        z = self.features(torch.cat([x, batch.other]))  # one batch, so that BatchNorm sees both domains
        metrics = self.label_metrics(self.head(z[:-n]), y)
        # The head, as the critic, widens the discrepancy; through the reversal, the features close it.
        strength = 2 * torch.sigmoid(batch.step / self.knob("nwd_ramp")) - 1
        nwd = discrepancy(*(self.head(reverse_gradient(part, strength)) for part in (z[:n], z[-n:])))
        return metrics | {"loss": metrics["loss"] - self.knob("nwd_weight") * nwd, "nwd": nwd}


def _count_tokens(shape: Shape, pool_size: int, pool_stride: int, segments: int | None) -> int:
    """Returns the number of tokens that pooling makes of a window, and refuses a window too short or too long."""
    n_times = shape.sample[1]
    for name, least in ("pool_size", pool_size), ("segments", segments or 1):
        if n_times < least:
            raise InputError(f"a window of {n_times} samples is too short for {name} {least}. Lower it, or cut longer.")
    n_tokens = (n_times - pool_size) // pool_stride + 1
    refuse_too_many_tokens(n_tokens, n_times)
    return n_tokens

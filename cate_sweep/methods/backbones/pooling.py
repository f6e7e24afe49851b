"""Average pooling over time, and the check that a window is long enough to be pooled."""

import math

import torch.nn.functional as F
from torch import Tensor, nn

from cate_sweep.errors import InputError


class AveragePool(nn.Module):
    """Computes what `nn.AvgPool1d(size, stride)` does, but reads each sample once, however much the windows overlap."""

    def __init__(self, size: int, stride: int) -> None:
        super().__init__()
        self.size, self.stride = size, stride

    def count(self, n_times: int) -> int:
        """Returns the number of averages that it makes of so many samples."""
        return (n_times - self.size) // self.stride + 1

    def forward(self, x: Tensor) -> Tensor:
        # Every window is made of whole blocks. A product averages those faster than `mean` does on a CPU.
        block = math.gcd(self.size, self.stride)
        blocks = x[..., : x.shape[-1] // block * block].reshape(-1, block)
        means = (blocks @ x.new_full([block, 1], 1 / block)).view(*x.shape[:-1], -1)
        if self.size == self.stride:
            return means
        return F.avg_pool1d(means, self.size // block, self.stride // block)


def refuse_short_window(network: str, n_times: int, least: int, sizes: str = "") -> None:
    """Raises `InputError` if a window has fewer than `least` samples. `sizes` names what sets that number."""
    if n_times < least:
        reason = f" with {sizes}" if sizes else ""
        raise InputError(
            f"a window of {n_times} samples is too short: {network} needs at least {least}{reason}. "
            "Cut longer windows, or raise resample."
        )

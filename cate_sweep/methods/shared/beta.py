"""Draws from a Beta distribution whose parameter may differ within a pack, which PyTorch's does not allow."""

import math

import torch
from torch import Tensor


def symmetric_beta(alpha: Tensor, count: int) -> Tensor:
    """Returns `count` exact draws from Beta(alpha, alpha), without rejection sampling.

    By Bailey's polar method, `t` is Student's t with ν = 2 alpha, divided by √ν. (1 + t / √(1 + t²)) / 2 is then Beta.
    """
    u, v = torch.rand(2, count, dtype=alpha.dtype, device=alpha.device)
    t = (u ** (-1 / alpha) - 1).sqrt() * torch.cos(2 * math.pi * v)
    return (1 + t.atan().sin()) / 2  # this form stays finite even where t overflows

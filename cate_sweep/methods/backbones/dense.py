"""Fully connected backbones."""

import math
from itertools import pairwise

from torch import nn

from cate_sweep.engine.model import Shape


def mlp(shape: Shape, n_layers: int, width: int) -> tuple[nn.Sequential, int]:
    """Returns a perceptron whose `n_layers` include the head, and its number of features."""
    return _dense(shape, [width] * (n_layers - 1), nn.ReLU)


def dbn(shape: Shape, *widths: int) -> tuple[nn.Sequential, int]:
    """Returns the upward pass through a stack of RBMs, and its number of features."""
    return _dense(shape, list(widths), nn.Sigmoid)


def _dense(shape: Shape, widths: list[int], activation: type[nn.Module]) -> tuple[nn.Sequential, int]:
    """Returns a network that flattens a sample and applies activated layers of these widths, and the last width."""
    sizes = pairwise([math.prod(shape.sample), *widths])
    return nn.Sequential(nn.Flatten(), *(nn.Sequential(nn.Linear(*size), activation()) for size in sizes)), widths[-1]

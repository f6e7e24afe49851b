"""The small networks that CATE and its contrastive baselines have in common."""

import math

from torch import nn

from cate_sweep.engine.model import Dropout, Shape


class Extractor(nn.Sequential):
    """A two-layer perceptron from a flattened sample to `d_model` features (CATE, Eq. 8)."""

    def __init__(self, shape: Shape, d_model: int) -> None:
        first, second = nn.Linear(math.prod(shape.sample), d_model), nn.Linear(d_model, d_model)
        super().__init__(nn.Flatten(), first, nn.GELU(), nn.LayerNorm(d_model), second)


class Head(nn.Sequential):
    """A two-layer classifier with dropout, from features to logits (CATE, Eq. 28-30)."""

    def __init__(self, d_model: int, d_hidden: int, n_classes: int) -> None:
        first, second = nn.Linear(d_model, d_hidden), nn.Linear(d_hidden, n_classes)
        super().__init__(first, nn.LayerNorm(d_hidden), nn.GELU(), Dropout(), second)


class Projector(nn.Sequential):
    """A projection head, which maps features into the space where a contrastive loss compares them."""

    def __init__(self, n_in: int, d_model: int, d_hidden: int) -> None:
        super().__init__(nn.Linear(n_in, d_model), nn.BatchNorm1d(d_model), nn.ReLU(), nn.Linear(d_model, d_hidden))

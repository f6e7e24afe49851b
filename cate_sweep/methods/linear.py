"""Multinomial logistic regression."""

import math

from torch import Tensor, nn

from cate_sweep.engine.model import Model, Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.method import BatchSize, Context, Epochs, Positive, Weight
from cate_sweep.methods.network import NetworkMethod


class Logistic(Model):
    """One linear layer on the flattened sample."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.head = nn.Linear(math.prod(shape.sample), shape.n_classes)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)  # the loss is convex, so a random start would only add noise

    def features(self, x: Tensor) -> Tensor:
        return x.flatten(1)


class Linear(NetworkMethod):
    """Logistic regression on the features: the baseline that a deep model should beat."""

    epochs: Epochs = 50
    batch_size: BatchSize = 128
    lr: Positive = 1e-2
    weight_decay: Weight = 1e-3

    def stages(self, context: Context) -> list[Stage]:
        return [self.stage(Logistic)]

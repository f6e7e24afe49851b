"""A method of your own: an MLP that trains with whole channels dropped."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from cate_sweep import Method, Model, Stage


class Network(Model):
    def __init__(self, shape, width):
        super().__init__()
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape.sample), width), nn.GELU())
        self.head = nn.Linear(width, shape.n_classes)

    def features(self, x):  # x is (batch, channels, bands)
        return self.body(x)

    def loss(self, batch):  # optional: the default is cross-entropy
        kept = torch.rand(*batch.x.shape[:2], 1) >= self.knob("drop_channels")
        return F.cross_entropy(self(batch.x * kept), batch.y)


class MyMethod(Method):
    """An MLP with channel dropout."""

    width: int = 64
    drop_channels: float = 0.1
    epochs: int = 20
    lr: float = 1e-3

    def stages(self, context):
        settings = {"width": self.width}  # arguments of Network: another value, another pack
        knobs = {"drop_channels": self.drop_channels}  # numbers that may differ within a pack
        return [Stage("train", Network, self.epochs, batch_size=64, lr=self.lr, settings=settings, knobs=knobs)]

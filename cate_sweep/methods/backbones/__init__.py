"""The networks that turn a sample into features. Each ends before the linear head."""

import math
from typing import Literal

from torch import nn

from cate_sweep.engine.model import Shape
from cate_sweep.methods.backbones.dense import dbn, mlp
from cate_sweep.methods.backbones.resnet import resnet

Backbone = Literal["mlp2", "mlp3", "mlp4", "resnet18", "resnet34", "resnet50", "dbn"]


def build(name: Backbone, shape: Shape, width_factor: float) -> tuple[nn.Sequential, int]:
    """The network, and its number of features."""

    def units(usual: int) -> int:
        return math.ceil(usual * width_factor)

    if name == "dbn":
        return dbn(shape, units(23 * 23 * 5), units(18 * 18 * 2))
    if name.startswith("mlp"):
        return mlp(shape, int(name.removeprefix("mlp")), units(256))
    return resnet(shape, int(name.removeprefix("resnet")), units(64))

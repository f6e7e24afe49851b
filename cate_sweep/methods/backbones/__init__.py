"""The networks that turn a sample into features. Each ends before the linear head."""

import math
from typing import Literal

from torch import nn

from cate_sweep.engine.model import Shape
from cate_sweep.methods.backbones.dense import dbn, mlp
from cate_sweep.methods.backbones.eeg_conformer import HEADS, eeg_conformer
from cate_sweep.methods.backbones.eegnet import eegnet
from cate_sweep.methods.backbones.resnet import resnet
from cate_sweep.methods.backbones.shallow_convnet import shallow_convnet

FeatureBackbone = Literal["mlp2", "mlp3", "mlp4", "resnet18", "resnet34", "resnet50", "dbn"]
RawBackbone = Literal["eegnet", "shallow_convnet", "eeg_conformer"]
Backbone = Literal[FeatureBackbone, RawBackbone]

USUAL_DROPOUT = {"eegnet": 0.25, "shallow_convnet": 0.5, "eeg_conformer": 0.5}  # the other backbones have none


def build(name: Backbone, shape: Shape, width_factor: float) -> tuple[nn.Sequential, int]:
    """Returns the named network with its widths scaled by `width_factor`, and its number of features."""

    def units(usual: int) -> int:
        return math.ceil(usual * width_factor)

    if name == "eegnet":
        return eegnet(shape, filters=units(8))
    if name == "shallow_convnet":
        return shallow_convnet(shape, filters=units(40))
    if name == "eeg_conformer":
        return eeg_conformer(shape, d_model=HEADS * units(4))
    if name == "dbn":
        return dbn(shape, units(23 * 23 * 5), units(18 * 18 * 2))
    if name.startswith("mlp"):
        return mlp(shape, int(name.removeprefix("mlp")), units(256))
    return resnet(shape, int(name.removeprefix("resnet")), units(64))

"""A network in the style of GECNN (Song et al., doi:10.1109/TETC.2021.3087174), of which only the abstract is open."""

import math

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from cate_sweep.engine.model import Dropout, Model, Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.gecnn.image import ScalpImage
from cate_sweep.methods.method import Context, DropoutRate, Epochs, Weight
from cate_sweep.methods.shared.graph import ChebyshevConvolution, LearnedGraph
from cate_sweep.methods.shared.supervised import SupervisedMethod

_SIDE = 4  # the regions along each side of the image


def _block(n_in: int, n_out: int) -> list[nn.Module]:
    """Returns the layers that halve an image: a 3x3 convolution, BatchNorm, max pooling and ReLU."""
    return [nn.Conv2d(n_in, n_out, 3, padding=1, bias=False), nn.BatchNorm2d(n_out), nn.MaxPool2d(2), nn.ReLU()]


class GecnnModel(Model):
    """Convolutions on an image of the scalp. Attention gives its local features, and a graph of regions global ones."""

    def __init__(self, shape: Shape, image_size: int, width_factor: float) -> None:
        super().__init__()
        narrow, wide = (math.ceil(filters * width_factor) for filters in (32, 64))
        self.image = ScalpImage(shape, image_size)
        self.trunk = nn.Sequential(*_block(math.prod(shape.sample[1:]), narrow), *_block(narrow, wide))
        self.attention = nn.Conv2d(wide, 1, 1)
        self.graph, self.convolution = LearnedGraph(_SIDE**2), ChebyshevConvolution(wide, wide)
        self.head = nn.Sequential(Dropout(), nn.Linear((1 + _SIDE**2) * wide, shape.n_classes))

    def features(self, x: Tensor) -> Tensor:
        maps = self.trunk(self.image(x.flatten(2), self.knob("position_noise")))
        local = (maps * self.attention(maps).sigmoid()).mean((2, 3))
        regions = F.avg_pool2d(maps, maps.shape[-1] // _SIDE).flatten(2).mT
        return torch.cat([local, self.convolution(regions, self.graph()).relu().flatten(1)], 1)


class Gecnn(SupervisedMethod):
    """GECNN-style: convolutions on an image of the scalp, and a graph convolution between its regions."""

    image_size: int = Field(32, ge=16, le=256, multiple_of=16)
    width_factor: float = Field(1.0, gt=0, le=16)
    position_noise: Weight = 0.25  # a standard deviation, in units of the electrodes' spacing
    dropout: DropoutRate = 0.5
    epochs: Epochs = 50

    def stages(self, context: Context) -> list[Stage]:
        settings = self.model_dump(include={"image_size", "width_factor"})
        return self._stages(GecnnModel, settings=settings, knobs=self.model_dump(include={"dropout", "position_noise"}))

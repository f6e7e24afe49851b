"""The shallow ConvNet (Schirrmeister et al. 2017, doi:10.1002/hbm.23730)."""

from cate_sweep.engine.model import Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.backbones import USUAL_DROPOUT
from cate_sweep.methods.backbones.shallow_convnet import shallow_convnet
from cate_sweep.methods.method import Context, DropoutRate, Width
from cate_sweep.methods.network import RawNetworkMethod
from cate_sweep.methods.shared.classifier import Classifier


class ShallowConvnetModel(Classifier):
    """The shallow ConvNet with its linear head."""

    def __init__(self, shape: Shape, **sizes: int) -> None:
        super().__init__(shape, *shallow_convnet(shape, **sizes))


class ShallowConvnet(RawNetworkMethod):
    """The shallow ConvNet: a linear classifier on the log power of learnt filters, on raw EEG."""

    filters: Width = 40
    kernel_size: Width = 25
    pool_size: Width = 75
    pool_stride: Width = 15
    dropout: DropoutRate = USUAL_DROPOUT["shallow_convnet"]

    def stages(self, context: Context) -> list[Stage]:
        sizes = self.model_dump(include={"filters", "kernel_size", "pool_size", "pool_stride"})
        return [self.stage(ShallowConvnetModel, settings=sizes, knobs={"dropout": self.dropout})]

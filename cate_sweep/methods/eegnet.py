"""EEGNet (Lawhern et al. 2018, doi:10.1088/1741-2552/aace8c)."""

from cate_sweep.engine.model import Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.backbones import USUAL_DROPOUT
from cate_sweep.methods.backbones.eegnet import eegnet
from cate_sweep.methods.method import Context, DropoutRate, Width
from cate_sweep.methods.network import RawNetworkMethod
from cate_sweep.methods.shared.classifier import Classifier


class EegnetModel(Classifier):
    """EEGNet with its linear head."""

    def __init__(self, shape: Shape, **sizes: int) -> None:
        super().__init__(shape, *eegnet(shape, **sizes))


class Eegnet(RawNetworkMethod):
    """EEGNet: temporal filters, a few spatial filters for each, and a separable convolution, on raw EEG."""

    filters: Width = 8  # F1
    spatial_filters: Width = 2  # D, for each temporal filter
    kernel_size: Width = 64
    separable_size: Width = 16
    dropout: DropoutRate = USUAL_DROPOUT["eegnet"]

    def stages(self, context: Context) -> list[Stage]:
        sizes = self.model_dump(include={"filters", "spatial_filters", "kernel_size", "separable_size"})
        return [self.stage(EegnetModel, settings=sizes, knobs={"dropout": self.dropout})]

"""EEG Conformer (Song et al. 2023, doi:10.1109/TNSRE.2022.3230250)."""

from typing import Self

from pydantic import Field, model_validator

from cate_sweep.engine.model import Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.backbones import USUAL_DROPOUT
from cate_sweep.methods.backbones.eeg_conformer import eeg_conformer
from cate_sweep.methods.method import Context, DropoutRate, Width
from cate_sweep.methods.network import RawNetworkMethod
from cate_sweep.methods.shared.classifier import Classifier


class EegConformerModel(Classifier):
    """EEG Conformer with its linear head."""

    def __init__(self, shape: Shape, **sizes: int) -> None:
        super().__init__(shape, *eeg_conformer(shape, **sizes))


class EegConformer(RawNetworkMethod):
    """EEG Conformer: a Transformer over the pooled outputs of temporal and spatial filters, on raw EEG."""

    d_model: Width = 40
    heads: Width = 10
    depth: int = Field(6, ge=1, le=64)
    kernel_size: Width = 25
    pool_size: Width = 75
    pool_stride: Width = 15
    dropout: DropoutRate = USUAL_DROPOUT["eeg_conformer"]

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.d_model % self.heads:
            raise ValueError(f"d_model must be a multiple of heads ({self.heads}), not {self.d_model}")
        return self

    def stages(self, context: Context) -> list[Stage]:
        sizes = self.model_dump(include={"d_model", "heads", "depth", "kernel_size", "pool_size", "pool_stride"})
        return [self.stage(EegConformerModel, settings=sizes, knobs={"dropout": self.dropout})]

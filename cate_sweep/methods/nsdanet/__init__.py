"""A reconstruction of NSDANet (Guo et al. 2025, doi:10.1016/j.bspc.2024.107122) from its three parents."""

from typing import Literal, Self

from pydantic import Field, model_validator

from cate_sweep.engine.stage import Stage
from cate_sweep.methods.method import BatchSize, Context, DropoutRate, Epochs, Positive, Weight, Width
from cate_sweep.methods.network import RawNetworkMethod
from cate_sweep.methods.nsdanet.convolution import KERNELS
from cate_sweep.methods.nsdanet.network import Network


class Nsdanet(RawNetworkMethod):
    """Convolutions, non-stationary attention and adaptation to the test data, on raw EEG. A reconstruction."""

    attention: Literal["nonstationary", "plain"] = "nonstationary"
    adaptation: bool = True
    recombination: bool = True

    d_model: Width = 32
    heads: Width = 8
    depth: int = Field(4, ge=1, le=64)
    kernel_scale: float = Field(1.0, ge=0.1, le=16)
    pool_size: int = Field(50, ge=2)
    pool_stride: int = Field(15, ge=1)
    dropout: DropoutRate = 0.5

    standardise_tokens: bool = True
    nwd_weight: Weight = 1.0
    nwd_ramp: Positive = 1000.0

    epochs: Epochs = 2000
    batch_size: BatchSize = 32
    lr: Positive = 2e-4

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.d_model % len(KERNELS) or self.d_model % self.heads:
            raise ValueError(
                f"d_model must be a multiple of {len(KERNELS)} (the kernel sizes) and of heads ({self.heads}), "
                f"not {self.d_model}"
            )
        return self

    def stages(self, context: Context) -> list[Stage]:
        # A part that is off ignores its parameters, so that sweeping them retrains nothing.
        settings = self.model_dump(include={"d_model", "heads", "depth", "kernel_scale", "pool_size", "pool_stride"})
        settings |= {
            "nonstationary": self.attention == "nonstationary",
            "standardise": self.attention == "nonstationary" and self.standardise_tokens,
            "adapts": self.adaptation,
            "segments": self.segments if self.recombination else None,
        }
        nwd = {"nwd_weight": self.nwd_weight, "nwd_ramp": self.nwd_ramp} if self.adaptation else {}
        return [
            self.stage(
                Network,
                settings=settings,
                companion="test" if self.adaptation else None,
                recombination=None,  # the model does it, since its discrepancy must leave the new clips out
                knobs={"dropout": self.dropout} | nwd,
            )
        ]

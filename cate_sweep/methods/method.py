"""What every method is: typed parameters, and the stages that they describe."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field

from cate_sweep.data.corpus import Signal
from cate_sweep.engine.model import Stage
from cate_sweep.schema import Schema

Epochs = Annotated[int, Field(ge=1, le=100_000)]
BatchSize = Annotated[int, Field(ge=2, le=65_536)]
Width = Annotated[int, Field(ge=1, le=16_384)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
DropoutRate = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class Context:
    """What the protocol offers beside labelled training data."""

    has_source: bool  # an unlabelled corpus to pre-train on
    has_domains: bool  # training data from several subjects


class Method(Schema):
    """Fields are the method's parameters. The docstring's first line describes it in `cate-sweep methods`."""

    revision: ClassVar[str] = "1"  # raise it with any change that can move a result
    signal: ClassVar[Signal] = "features"

    def stages(self, context: Context) -> list[Stage]:
        """Each starts from the weights of the one before. The last one's model is tested."""
        raise NotImplementedError(f"{type(self).__name__} must define stages(context)")


class Transfer(Method):
    """Pre-training on a source, then fine-tuning: the schedule and sizes that CATE and its baselines share."""

    pretrain_epochs: Epochs = 200
    pretrain_batch_size: BatchSize = 256
    pretrain_lr: Positive = 5e-4
    epochs: Epochs = 20
    batch_size: BatchSize = 128
    lr: Positive = 5e-4
    weight_decay: Weight = 3e-4
    d_model: Width = 256
    d_hidden: Width = 128
    dropout: DropoutRate = 0.1

"""The training options that every network shares, as parameters of a method."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cate_sweep.engine.model import Model
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.method import BatchSize, DropoutRate, Epochs, Method, Positive, Weight

_AUGMENTATIONS = "time_shift", "channel_dropout", "input_noise", "recombination"


class NetworkMethod(Method):
    """The base of methods that train a network on labels. It has the usual training options as parameters.

    A subclass passes them on by making its last stage with `stage`. It may give any of them another default.

    Example:
        class MyMethod(NetworkMethod):
            width: int = 64

            def stages(self, context):
                return [self.stage(MyModel, settings={"width": self.width})]
    """

    epochs: Epochs = 100
    batch_size: BatchSize = 64
    lr: Positive = 1e-3
    weight_decay: Weight = 0.0
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    schedule: Literal["constant", "cosine", "plateau"] = "constant"
    plateau_patience: int = Field(5, ge=0)
    plateau_factor: float = Field(0.5, gt=0, le=1)
    patience: Epochs | None = None
    class_weight: Literal["none", "balanced"] = "none"
    label_smoothing: DropoutRate = 0.0

    def stage(self, model: type[Model], name: str = "train", **fields: Any) -> Stage:
        """Returns a stage that trains the model with this method's options.

        Args:
            model: The class of the network.
            name: What the stage is called in the results.
            fields: Any other arguments of `Stage`, such as `settings` and `knobs`. They override the options.
        """
        return Stage(name, model, **self._stage_fields() | fields)

    def _stage_fields(self) -> dict[str, Any]:
        """Returns the method's training options as keyword arguments of `Stage`."""
        names = "epochs", "batch_size", "lr", "weight_decay", "optimizer", "patience", "class_weight", "label_smoothing"
        fields = {name: getattr(self, name) for name in names}
        if self.schedule == "plateau":
            return fields | {"plateau_patience": self.plateau_patience, "plateau_factor": self.plateau_factor}
        return fields | {"schedule": self.schedule}


class RawNetworkMethod(NetworkMethod):
    """A `NetworkMethod` for raw EEG, which has the augmentations as parameters too.

    Example:
        class MyMethod(RawNetworkMethod):
            def stages(self, context):
                return [self.stage(MyConvolutions)]
    """

    signal = "raw"

    time_shift: Weight = 0.0  # The largest shift, in seconds.
    channel_dropout: DropoutRate = 0.0
    input_noise: Weight = 0.0  # a standard deviation, in the units of the scaled samples
    recombination: bool = False
    segments: int = Field(8, ge=2, le=256)

    @model_validator(mode="after")
    def _augments_only_raw_eeg(self) -> Self:
        for name in _AUGMENTATIONS:
            if getattr(self, name) and self.signal != "raw":
                raise ValueError(f"'{name}' changes raw EEG, but this model reads features. Remove it")
        return self

    def _stage_fields(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in _AUGMENTATIONS}
        return super()._stage_fields() | fields | {"recombination": self.segments if self.recombination else None}

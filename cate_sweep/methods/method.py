"""The authoring API: a method is a set of typed parameters, and the stages of training that they describe."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import Field

from cate_sweep.data.corpus import Signal
from cate_sweep.engine.stage import Stage
from cate_sweep.schema import Schema

# Types for parameters, each with the range of values that makes sense.
Epochs = Annotated[int, Field(ge=1, le=100_000)]
BatchSize = Annotated[int, Field(ge=2, le=65_536)]
Width = Annotated[int, Field(ge=1, le=16_384)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
DropoutRate = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class Context:
    """What the protocol offers to a method beside labelled training data.

    Attributes:
        has_source: Whether there is a source corpus to pre-train on or to adapt to.
        has_domains: Whether the training data comes from several subjects.
    """

    has_source: bool
    has_domains: bool


class Note(NamedTuple):
    """A remark that a method makes on one of its trials, for the summary and the report.

    Args:
        text: A full sentence or, with `parameter`, the reason why that parameter had no effect.
        parameter: A parameter that had no effect. The summary then says which of its values were the same experiment.

    Example:
        Note("the cap never bound", parameter="noise_cap")
    """

    text: str
    parameter: str | None = None


class Method(Schema):
    """The base class of every method. Its fields are the parameters that a search space can set or sweep.

    The first line of a subclass's docstring describes it in `cate-sweep methods`.

    Attributes:
        signal: What its models read: "features" as (channels, bands), or "raw" EEG as (channels, times).
        defaults: Its own defaults for parameters of the protocol, such as `{"scaling": "none"}`.
        revision: Raise it to train anew after a change that cate-sweep cannot see, such as to a package that
            your file imports. Models that were exported under another revision are refused, so
            a built-in method raises it only when its old weights no longer mean the same.

    Example:
        class MyMethod(Method):
            width: int = 64

            def stages(self, context):
                return [Stage("train", MyModel, epochs=20, batch_size=64, settings={"width": self.width})]
    """

    revision: ClassVar[str] = "1"
    signal: ClassVar[Signal] = "features"
    defaults: ClassVar[Mapping[str, Any]] = {}

    def stages(self, context: Context) -> list[Stage]:
        """Returns the stages to train. Each starts from the weights of the one before, and the last is tested."""
        raise NotImplementedError(f"{type(self).__name__} must define stages(context)")

    def notes(self, metrics: Mapping[str, float]) -> list[Note]:
        """Returns what a reader of the summary should know about a finished trial. By default, that is nothing.

        Args:
            metrics: Each extra value that the models' losses returned, averaged over the epochs of its stage.
        """
        return []

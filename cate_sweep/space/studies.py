"""The two kinds of study: a grid of values, and a search over ranges."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from cate_sweep.schema import Schema


def as_list(value: Any) -> Any:
    """Returns a list or tuple as a list, and any other value as a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


Values = Annotated[list[Any], BeforeValidator(as_list), Field(min_length=1)]
Grid = dict[str, Values]


class Range(Schema):
    """The values that a search may give one parameter. Exactly one of the fields is set."""

    uniform: tuple[float, float] | None = None
    log: tuple[float, float] | None = None
    integer: tuple[int, int] | None = None
    choice: Values | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        """Raises `ValueError` unless exactly one field is set, with low below high, and above 0 for a log range."""
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give one of uniform, log, integer and choice, as in {log: [1e-4, 1e-2]}")
        if not self.choice and self.corners[0] >= self.corners[1]:
            raise ValueError("a range is [low, high], with low below high")
        if self.log and self.log[0] <= 0:
            raise ValueError("a log range must start above 0")
        return self

    @property
    def corners(self) -> list[Any]:
        """The two ends of the range, or all the choices. If each of them is valid, the whole range is."""
        return list(self.uniform or self.log or self.integer or self.choice or ())


class Search(Schema):
    """A study that lets Optuna propose configs from ranges, and picks the one with the best validation score."""

    search: Literal["random", "tpe"]
    ranges: dict[str, Range] = Field(min_length=1)
    budget: int = Field(ge=1, le=10_000)  # the number of configs to try
    per_round: int = Field(8, ge=1)  # the number of configs that are proposed and trained together
    halving: int | None = Field(None, ge=2)  # each rung keeps 1 in N configs, and trains them N times longer
    seed: int = Field(0, ge=0, lt=2**32)


def _kind(study: Any) -> str:
    """Tells pydantic whether to validate a study as a search or as a grid."""
    is_search = isinstance(study, Search) or (isinstance(study, dict) and {"search", "ranges"} & study.keys())
    return "<search>" if is_search else "<grid>"


Study = Annotated[Annotated[Grid, Tag("<grid>")] | Annotated[Search, Tag("<search>")], Discriminator(_kind)]


def swept_in(study: Study) -> dict[str, Any]:
    """Returns what a study varies, by parameter: a grid's lists of values, or a search's ranges."""
    return study.ranges if isinstance(study, Search) else study

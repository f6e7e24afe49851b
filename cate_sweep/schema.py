"""The base class that validates search spaces and parameters, and rewrites pydantic's errors as plain sentences."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator, model_validator

from cate_sweep.errors import InputError, suggest


class Schema(BaseModel):
    """A frozen pydantic model that rejects unknown keys. Its error suggests the closest valid key."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_default=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        """Returns the values unchanged, or raises `ValueError` for the first key that is not a field."""
        if isinstance(values, Mapping):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'. {suggest(key, cls.model_fields)}")
        return values

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_bool_for_number(cls, value: Any, info: ValidationInfo) -> Any:
        """Raises `ValueError` if a number's field is given true or false, which pydantic would read as 1 or 0."""
        if isinstance(value, bool) and cls.model_fields[info.field_name or ""].annotation in (int, float):
            raise ValueError(f"should be a number, not {str(value).lower()}")
        return value

    @classmethod
    def parse(cls, values: object, where: object) -> Self:
        """Returns a validated instance. The first mistake raises an `InputError` whose message starts with `where`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{where}: {_explain(error)}") from None


def _explain(error: ValidationError) -> str:
    """Rewrites pydantic's first error as one sentence that names the key."""
    problem = error.errors()[0]
    path = ".".join(str(key) for key in problem["loc"] if not str(key).startswith("<"))  # skips a union's <tag>
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if problem["type"] == "missing":
        return f"'{path}' is missing. Add it."
    if problem["type"] in ("model_type", "dict_type"):
        message = "should be a mapping, such as {key: value}"
    elif problem["type"] in ("list_type", "tuple_type"):
        message = "should be a list, such as [a, b]"
    elif isinstance(problem["input"], list) and problem["type"].endswith(("_type", "literal_error")):
        message += ". To try several values, list them in a study"
    if problem["type"] != "value_error" and not isinstance(problem["input"], dict | list):
        message += f", not {problem['input']!r:.60}"
    if message[-1] not in ".?":
        message += "."
    return f"{path}: {message}" if path else message

"""Makes a method of a user's class or function, with one parameter for each of its keyword arguments."""

import inspect
import json
import warnings
from annotationlib import Format
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from pydantic import JsonValue, create_model

from cate_sweep.data.corpus import Signal
from cate_sweep.methods.method import Method
from cate_sweep.source_code import Definition
from cate_sweep.store.format import TRIAL_COLUMNS

_VARIADIC = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
_REQUIRED = inspect.Parameter.empty


class Adapter(Method):
    """The base of the methods that `adapt` makes.

    Attributes:
        definition: The user's class or function.
        keywords: For each parameter that is one of its arguments, that argument's name and default.
    """

    definition: ClassVar[Definition]
    keywords: ClassVar[dict[str, tuple[str, Any]]]

    def arguments(self) -> dict[str, Any]:
        """Returns the keyword arguments that differ from their defaults, as plain values."""
        changed = self.model_dump(include=set(self.keywords), exclude_defaults=True)
        return {self.keywords[name][0]: _like(self.keywords[name][1], value) for name, value in changed.items()}


def adapt[AdapterT: Adapter](
    base: type[AdapterT], definition: Definition, defaults: Mapping[str, Any]
) -> type[AdapterT]:
    """Returns a subclass of `base` that has the parameter `signal`, and one for each argument in `defaults`.

    An argument whose default is no plain value, such as a class, gets none. One whose name is taken, by the base or
    by a column of the results, is called "own_NAME".
    """
    fields: dict[str, Any] = {"signal": (Signal, "raw")}
    keywords = {}
    for argument, default in defaults.items():
        if field := _field(default):
            is_taken = argument in {*base.model_fields, *dir(base), *base.__class_vars__, *TRIAL_COLUMNS}
            name = f"own_{argument}" if is_taken or argument.startswith("_") else argument
            fields[name], keywords[name] = field, (argument, default)
    with warnings.catch_warnings(action="ignore"):  # that the field `signal` hides the attribute of `Method`
        method = create_model(definition.name, __base__=base, __doc__=definition.value.__doc__, **fields)
    method.definition, method.keywords = definition, keywords
    return method


def arguments_of(function: Any) -> Mapping[str, inspect.Parameter]:
    """Returns the arguments of a class or function by name, even if its type hints name what is not imported."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def defaults_of(function: Any, given: Collection[str] = ()) -> dict[str, Any]:
    """Returns the default of each argument of a class or function, except for those that the caller will give."""
    arguments = arguments_of(function).values()
    return {each.name: each.default for each in arguments if each.kind not in _VARIADIC and each.name not in given}


def _field(default: Any) -> tuple[Any, Any] | None:
    """Returns the type and default of an argument's parameter, or None if YAML cannot hold that default."""
    if default is _REQUIRED:
        return JsonValue, ...
    try:
        plain = json.loads(json.dumps(default, allow_nan=False))
    except TypeError, ValueError:
        return None
    types = {bool: bool, float: float, int: int | float}  # a default such as `dropout=0` may stand for any number
    return types.get(type(plain), JsonValue), plain


def _like(default: Any, value: Any) -> Any:
    """Returns the value, as a tuple if it is a list and the default is a tuple. YAML has no tuples."""
    return tuple(value) if isinstance(default, tuple) and isinstance(value, list) else value

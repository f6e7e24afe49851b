"""Hashes a class or function of a script or notebook, whose source may be gone, from the objects in memory."""

import dis
import logging
from functools import cache, partial
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from cate_sweep.hashing import digest
from cate_sweep.source_code.packages import editable_hash

# What Python itself writes into a class, and says nothing about what it computes.
_BOOKKEEPING = {"__module__", "__doc__", "__dict__", "__weakref__", "__annotations__", "__slotnames__", "_abc_impl"}
_BOOKKEEPING |= {"__firstlineno__", "__static_attributes__", "__dataclass_fields__", "__dataclass_params__"}
_BOOKKEEPING |= {"__annotate_func__", "__annotations_cache__"}


def live_hash(value: Any) -> str:
    """Returns a hash of a value's code, and of the present values of all the globals that this code names.

    Comments, docstrings and line numbers do not count. The version of Python may.
    """
    return digest(_Describer(getattr(value, "__module__", "__main__")).describe(value))


def names_in(code: CodeType) -> list[str]:
    """Returns the globals and attributes that compiled code mentions, in its inner functions too."""
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in names_in(each)]
    return sorted({*code.co_names, *inner})


class _Describer:
    """Turns objects into plain values. It follows the definitions of the main script and of one other module."""

    def __init__(self, home: str) -> None:
        self._homes = {home, "__main__"}
        self._seen: dict[int, tuple[int, Any]] = {}  # each object is kept, so that no later one gets its `id`
        self._editable_hash = cache(editable_hash)

    def describe(self, value: Any) -> object:
        """Returns plain values that stand for an object in a hash. An object seen before becomes a reference to it."""
        if value is None or isinstance(value, bool | int | float | str | bytes | PurePath | np.ndarray | np.generic):
            return value
        if isinstance(value, tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(self.describe(item)) for item in value)
        if id(value) in self._seen:
            return {"same as": self._seen[id(value)][0]}
        self._seen[id(value)] = len(self._seen), value
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> object:
        """Describes what is neither a scalar, a tuple nor a set, such as a function, a tensor or an instance."""
        if isinstance(value, list | dict):
            return self.describe(tuple(value.items() if isinstance(value, dict) else value))
        if isinstance(value, ModuleType):
            return self._imported(value.__name__)
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, CodeType):
            shape = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            steps = tuple((step.opname, step.argval) for step in dis.get_instructions(value))  # none loads a docstring
            return [shape, value.co_exceptiontable, self.describe(steps)]
        if isinstance(value, partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, property):
            return self.describe((value.fget, value.fset))
        if hasattr(value, "__func__"):  # a static, class or bound method
            return self.describe(value.__func__)
        if hasattr(value, "detach") and hasattr(value, "cpu"):  # a tensor
            return self.describe((value.detach().cpu() + 0.0).tolist())
        if hasattr(value, "to_numpy"):  # a table
            return value.to_numpy().astype(str)
        if isinstance(value, logging.Logger) or not hasattr(value, "__dict__"):
            text = repr(value)
            return [type(value).__name__, getattr(value, "__name__", None), None if " at 0x" in text.lower() else text]
        return self.describe((type(value), dict(vars(value))))

    def _definition(self, value: Any) -> object:
        """Describes a class or function by its code and the values that it uses or, if it is imported, by its name."""
        if value.__module__ not in self._homes:  # a decorator's wrapper takes the module of what it wraps
            return [*self._imported(value.__module__ or ""), value.__qualname__]
        if isinstance(value, type):
            members = {name: each for name, each in vars(value).items() if name not in _BOOKKEEPING}
            return self.describe((value.__name__, value.__bases__, members))
        code = value.__code__
        is_own = value.__globals__.get("__name__") in self._homes
        named = {name: value.__globals__[name] for name in names_in(code) if is_own and name in value.__globals__}
        cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
        return self.describe((code, value.__defaults__, value.__kwdefaults__, cells, named))

    def _imported(self, module: str) -> list[object]:
        """Returns a module's name, with a hash of its package's files if those can be edited."""
        return [module, self._editable_hash(module.partition(".")[0])]

"""Reads pickled arrays without running anything that the pickle names.

Not even NumPy's own constructors are handed to a pickle, since they can be made to treat any bytes as pointers. The
names that an array's pickle uses lead to stand-ins, which build arrays of plain numbers and nothing else.
"""

import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from cate_sweep.data.disk import damaged
from cate_sweep.errors import InputError


class _Forbidden(Exception):
    """A pickle holds something other than arrays of numbers. The message says what."""


class _Type:
    """Stands in for `numpy.dtype`, and accepts only integers and floats."""

    def __init__(self, code: Any, *_: Any) -> None:
        if not re.fullmatch("[fiu][1248]", str(code)):
            raise _Forbidden("an array of something other than numbers")
        self.dtype = np.dtype(str(code))

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for `numpy.ndarray`. It has `values` once the pickle has given its bytes."""

    values: np.ndarray

    def __setstate__(self, state: tuple) -> None:
        shape, kind, is_fortran, content = state[-4:]
        if isinstance(content, str):  # Python 2 wrote bytes as text
            content = content.encode("latin1")
        self.fill(content, kind, shape, "F" if is_fortran else "C")

    def fill(self, content: bytes, kind: _Type, shape: tuple, order: Any, axes: tuple | None = None) -> _Array:
        """Takes the values from their bytes. The arguments are those that pickles of protocol 5 give."""
        flat = np.frombuffer(content, kind.dtype)
        self.values = flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)
        return self


class _ArraysOnly(pickle.Unpickler):
    """An unpickler that knows the few names which arrays need, and imports nothing."""

    def find_class(self, module: str, name: str) -> Callable:
        # The functions are made anew each time, since a pickle can set attributes on whatever it is given.
        stand_ins: dict[str, Any] = {
            "numpy.ndarray": lambda *_: _Array(),
            "numpy.dtype": lambda *arguments: _Type(*arguments),
            "numpy._core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy._core.numeric._frombuffer": lambda *arguments: _Array().fill(*arguments),
            "_codecs.encode": lambda text, *_: str(text).encode("latin1"),
        }
        if stand_in := stand_ins.get(f"{module}.{name}".replace("numpy.core.", "numpy._core.")):
            return stand_in
        raise _Forbidden(f"{module}.{name}")


def load_arrays(path: Path, file: BinaryIO) -> np.ndarray | dict[Any, np.ndarray]:
    """Returns the array, or the dict of arrays, that an open file holds as a pickle. `path` names it in errors.

    Raises an InputError if the pickle holds anything else.
    """
    try:
        value = _ArraysOnly(file, encoding="latin1").load()
        return {key: _values(each) for key, each in value.items()} if isinstance(value, dict) else _values(value)
    except _Forbidden as error:
        raise only_arrays(path, f"{error!s:.100}") from None
    except MemoryError:
        raise damaged(path, "it claims to hold more than fits in memory") from None


def only_arrays(path: Path, what: str) -> InputError:
    """Returns the error for a pickle that holds `what` in place of the expected arrays."""
    return InputError(f"{path}: its pickle holds {what}, but only arrays are loaded. Use the file as downloaded.")


def _values(item: object) -> np.ndarray:
    """Returns the array that a stand-in holds. Raises `_Forbidden` for any other object."""
    if not isinstance(item, _Array):
        raise _Forbidden(f"an object of type {type(item).__name__}")
    return item.values

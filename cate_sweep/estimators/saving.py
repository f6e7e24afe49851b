"""Stores a fitted estimator as JSON and arrays, so that loading it runs no code from the file.

Loading starts from a new estimator, which the method builds, and fills in the attributes that were stored. Functions
and compiled objects are not stored. Whoever saves an estimator must therefore check that it still predicts the same.
"""

import json
import sys
from itertools import chain, repeat
from typing import Any

import numpy as np

from cate_sweep.engine.pack import Arrays

_STATE = "state"
_LIBRARIES = ("sklearn", "mne", "pyriemann")  # Loading may create estimators of these libraries only.


class _Unsupported(Exception):
    """A value that is neither plain data nor an estimator. The message is the name of its type."""


def save(estimator: Any) -> Arrays:
    """Returns an estimator's attributes: its arrays by number, and all else as the bytes of a JSON text."""
    arrays: Arrays = {}
    text = json.dumps(_encode_estimator(estimator, arrays))
    return arrays | {_STATE: np.frombuffer(text.encode(), np.uint8)}


def load(arrays: Arrays, unfitted: Any) -> tuple[Any, list[str]]:
    """Returns the fitted estimator, and a description of each attribute that it has lost.

    Args:
        arrays: What `save` returned.
        unfitted: A new estimator with the same settings, which supplies the classes and the functions.
    """
    loader = _Loader(arrays)
    return loader.decode(json.loads(arrays[_STATE].tobytes()), unfitted), loader.lost


def _encode_estimator(estimator: Any, arrays: Arrays) -> dict[str, Any]:
    """Returns an estimator as JSON data, naming the attributes that cannot be stored. Its arrays go into `arrays`."""
    attributes, lost = {}, {}
    for name, value in vars(estimator).items():
        try:
            attributes[name] = _encode(value, arrays)
        except _Unsupported as error:
            lost[name] = str(error)
    kind = type(estimator)
    library = kind.__module__ if kind.__module__.partition(".")[0] in _LIBRARIES else None
    return {"estimator": kind.__name__, "module": library, "attributes": attributes, "lost": lost}


def _encode(value: Any, arrays: Arrays) -> Any:
    """Returns a value as JSON data, and adds its arrays to `arrays`. Raises `_Unsupported` if it cannot be stored."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        arrays[name := str(len(arrays))] = np.array(value, order="C")
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) in (list, tuple):
        return {type(value).__name__: [_encode(item, arrays) for item in value]}
    if type(value) is dict:
        return {"dict": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
    if hasattr(value, "fit") and not isinstance(value, type):
        return _encode_estimator(value, arrays)
    raise _Unsupported(type(value).__name__)


class _Loader:
    """Decodes values, each beside the value that the unfitted estimator has in the same place."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self.lost: list[str] = []

    def decode(self, node: Any, unfitted: Any) -> Any:
        """Returns the value that `_encode` turned into `node`."""
        match node:
            case {"array": name}:
                return self._arrays[name].copy()
            case {"scalar": name}:
                return self._arrays[name].ravel()[0]
            case {"list": items} | {"tuple": items}:
                beside = chain(unfitted if isinstance(unfitted, list | tuple) else (), repeat(None))
                values = [self.decode(*pair) for pair in zip(items, beside, strict=False)]
                return values if "list" in node else tuple(values)
            case {"dict": pairs}:
                return {self.decode(key, None): self.decode(item, None) for key, item in pairs}
            case {"estimator": name}:
                return self._fill(node, unfitted if type(unfitted).__name__ == name else _blank(node["module"], name))
        return node

    def _fill(self, node: dict[str, Any], estimator: Any) -> Any:
        """Sets an estimator's stored attributes and returns it. Those that stay missing are added to `lost`."""
        attributes, lost = vars(estimator), dict(node["lost"])
        for name, value in node["attributes"].items():
            try:
                attributes[name] = self.decode(value, attributes.get(name))
            except _Unsupported as error:
                lost[name] = str(error)
        owner = node["estimator"]
        self.lost += [f"{owner}.{name} (a {kind})" for name, kind in lost.items() if attributes.get(name) is None]
        return estimator


def _blank(module: str | None, name: str) -> Any:
    """Returns an estimator without attributes. It imports no module, and calls no constructor.

    Raises `_Unsupported` unless the class is an estimator in an imported module of `_LIBRARIES`.
    """
    from sklearn.base import BaseEstimator

    is_known = module in sys.modules and str(module).partition(".")[0] in _LIBRARIES
    kind = vars(sys.modules[str(module)]).get(name) if is_known else None
    if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
        raise _Unsupported(name)
    return object.__new__(kind)

"""The one way in which cate-sweep turns values into a short, stable name."""

import hashlib
import json
from pathlib import PurePath

import numpy as np


def digest(*values: object) -> str:
    """Returns 20 hexadecimal digits that are the same for equal values, in any process and on any machine.

    It hashes canonical JSON, so the order of a dict's keys does not count, and a tuple equals a list.

    Args:
        values: Anything that JSON can hold, and also bytes, paths and NumPy arrays or scalars.

    Example:
        digest({"lr": 0.01, "rows": np.arange(3)})
    """
    return hashlib.sha256(_ENCODER.encode(values).encode()).hexdigest()[:20]


def _as_json(value: object) -> object:
    """Converts a NumPy value, bytes or a path for JSON, and raises `TypeError` for anything else.

    Bytes and numeric arrays are replaced by their SHA-256.
    """
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OUT":  # the bytes of text depend on its padding, and those of objects are addresses
            return value.tolist()
        return [value.dtype.str, value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"a {type(value).__name__} is not a plain value, such as a number, a text or a list")


_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_as_json)

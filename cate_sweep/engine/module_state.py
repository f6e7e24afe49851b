"""The state of a module as its author may have written it: in parameters, in buffers, or in any Python attribute."""

import logging
import random
from collections import deque
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cate_sweep.engine.pack import Arrays

_PYTORCHS_OWN = frozenset(vars(nn.Module()))  # the attributes that every module has
_NUMBERS = {"bool": bool, "int": int, "float": float}
_UNCHANGING = frozenset([*_NUMBERS.values(), str, type(None)])
_GENERATORS = torch.Generator, np.random.Generator, np.random.RandomState, random.Random


class Snapshot:
    """A copy of all that can be reached from some objects, which can be compared with them and written back.

    It restores each container and tensor in place, so references to them, such as an optimiser's, stay valid.
    """

    def __init__(self, roots: Iterable[Any], without: Iterable[object] = ()) -> None:
        self._copies: list[tuple[Any, Any]] = []
        self._has_generator = False
        seen, waiting = set(map(id, without)), list(roots)
        for root in filter(lambda root: isinstance(root, nn.Module), list(waiting)):
            waiting += [*root.parameters(), *root.buffers()]  # TorchScript keeps these out of Python's reach
        while waiting:
            if type(value := waiting.pop()) not in _UNCHANGING and id(value) not in seen:
                seen.add(id(value))
                waiting += self._copy(value)

    @property
    def is_outdated(self) -> bool:
        """Whether anything may have changed since the snapshot. It is always true if a random generator was found."""
        return self._has_generator or not all(_is_unchanged(*pair) for pair in self._copies)

    def restore(self) -> None:
        """Undoes every change since the snapshot was taken, except to random generators and sparse tensors."""
        for value, copy in self._copies:
            if _is_unchanged(value, copy):
                continue
            if isinstance(value, Tensor):
                value.data = copy.clone()
            elif isinstance(value, np.ndarray):
                value[...] = copy
            else:
                value.clear()
                (value.update if isinstance(value, dict | set) else value.extend)(copy)

    def _copy(self, value: Any) -> Iterable[object]:
        """Adds a shallow copy of one object to the snapshot, and returns the objects that it holds."""
        if isinstance(value, Tensor):
            if value.layout == torch.strided:
                self._copies.append((value, value.detach().clone()))
        elif isinstance(value, nn.Module):
            self._copies.append((vars(value), dict(vars(value))))
            names = (vars(value).keys() - _PYTORCHS_OWN) | {"_parameters", "_buffers", "_modules"}
            return [vars(value)[name] for name in names]
        elif isinstance(value, dict):
            self._copies.append((value, dict(value)))
            return value.values()
        elif isinstance(value, list | set | deque):
            self._copies.append((value, list(value)))
            return value
        elif isinstance(value, tuple):
            return value
        elif isinstance(value, np.ndarray):
            self._copies.append((value, value.copy()))
        elif isinstance(value, _GENERATORS):
            self._has_generator = True
        elif hasattr(value, "__dict__") and not isinstance(value, type | ModuleType | logging.Logger):
            return [vars(value)]
        return ()


def _is_unchanged(value: Any, copy: Any) -> bool:
    """Returns whether a value still matches its copy.

    Tensors and arrays are compared by their numbers. A container matches only if it holds the very same objects, so a
    change inside one of its items is not noticed here.
    """
    if isinstance(value, dict):
        return len(value) == len(copy) and all(value.get(key, copy) is item for key, item in copy.items())
    if isinstance(value, Tensor):
        return value.dtype == copy.dtype and value.device == copy.device and torch.equal(value, copy)
    if isinstance(value, np.ndarray):
        return value.tobytes() == copy.tobytes()
    return len(value) == len(copy) and all(item is copied for item, copied in zip(value, copy, strict=True))


def attributes(model: nn.Module) -> dict[str, Any]:
    """Returns the parameters, buffers and Python attributes of a module and its submodules, by their full names."""
    found: dict[str, Any] = dict(model.named_parameters()) | dict(model.named_buffers())
    for path, module in model.named_modules():
        prefix = f"{path}." if path else ""
        found |= {prefix + name: value for name, value in vars(module).items() if name not in _PYTORCHS_OWN}
    return found


def is_storable(value: object) -> bool:
    """Returns whether `to_arrays` can store a value: a dense tensor, a bool, an int or a float."""
    return value.layout == torch.strided if isinstance(value, Tensor) else type(value) in _NUMBERS.values()


def to_array(tensor: Tensor) -> np.ndarray:
    """Returns a copy of a tensor as a NumPy array. NumPy has no bfloat16, so that becomes float32."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True).copy()


def to_arrays(model: nn.Module) -> Arrays:
    """Returns a module's tensors and numbers as arrays under "TYPE/NAME", and its `requires_grad` flags."""
    arrays = {"requires_grad": np.array([weight.requires_grad for weight in model.parameters()])}
    for name, value in attributes(model).items():
        if isinstance(value, Tensor) and is_storable(value):
            arrays[f"{str(value.dtype).removeprefix('torch.')}_tensor/{name}"] = to_array(value)
        elif is_storable(value):
            arrays[f"{type(value).__name__}/{name}"] = np.array(value)
    return arrays


def load_arrays(model: nn.Module, arrays: Arrays, device: str) -> None:
    """Gives a module the state that `to_arrays` returned."""
    present = attributes(model)
    for key, array in arrays.items():
        kind, _, name = key.partition("/")
        if key == "requires_grad":
            for weight, requires_grad in zip(model.parameters(), array.tolist(), strict=True):
                weight.requires_grad_(requires_grad)
            continue
        path, _, attribute = name.rpartition(".")
        if kind in _NUMBERS:
            setattr(model.get_submodule(path), attribute, _NUMBERS[kind](array))
            continue
        tensor = torch.tensor(array, dtype=getattr(torch, kind.removesuffix("_tensor")))
        if not isinstance(old := present.get(name), Tensor):
            setattr(model.get_submodule(path), attribute, tensor.to(device))
        elif not _is_unchanged(old, tensor := tensor.to(old.device)):
            fits = (old.shape, old.dtype) == (tensor.shape, tensor.dtype) and 0 not in old.stride()
            old.data = old.data.copy_(tensor) if fits else tensor

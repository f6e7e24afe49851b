"""Gives each model its own copy of the layers and tensors that its constructor did not make.

A layer that is made at the top of a user's file, or as a default argument, is the same object in every model. One
fold would then start from what another has learned of its test data.
"""

from copy import deepcopy
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn


def shared_parts(model: nn.Module, twin: nn.Module) -> tuple[str, ...]:
    """Returns the names of the outermost layers and tensors that two models of one class have in common."""
    theirs = {_identity(part) for _, part in _parts(twin)}
    found: list[str] = []
    for name, part in _parts(model):
        if _identity(part) in theirs and not name.startswith(tuple(f"{outer}." for outer in found)):
            found.append(name)
    return tuple(found)


def copy_parts(model: nn.Module, names: tuple[str, ...]) -> None:
    """Replaces the named layers and tensors of a model with copies. Weights that were tied stay tied."""
    copies: dict[int, Any] = {}
    for name in names:
        path, _, attribute = name.rpartition(".")
        owner = model.get_submodule(path)
        setattr(owner, attribute, deepcopy(getattr(owner, attribute), copies))


def _parts(model: nn.Module) -> list[tuple[str, nn.Module | Tensor]]:
    """Returns a model's layers that hold tensors, outermost first, and then its tensors, under each of their names."""
    tensors = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
    layers = [
        (name, layer)
        for name, layer in model.named_modules(remove_duplicate=False)
        if name and next(chain(layer.parameters(), layer.buffers()), None) is not None
    ]
    return [*layers, *tensors]


def _identity(part: nn.Module | Tensor) -> int:
    """Returns the address of a tensor's memory, which two tensors can share, or else that of the object."""
    has_memory = isinstance(part, Tensor) and not nn.parameter.is_lazy(part) and part.layout == torch.strided
    return (has_memory and part.untyped_storage().data_ptr()) or id(part)  # type: ignore[operator]

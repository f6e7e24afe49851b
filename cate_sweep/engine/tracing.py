"""Watching the operations of a step as it runs: which they are, and how much memory they take."""

import io
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from cate_sweep.engine.torch_private import DispatchMode


@contextmanager
def muted() -> Iterator[None]:
    """Silences a model's `print` and `breakpoint()` while it runs on made-up samples."""
    hook, sys.breakpointhook = sys.breakpointhook, lambda *args, **kwargs: None
    try:
        with redirect_stdout(io.StringIO()):
            yield
    finally:
        sys.breakpointhook = hook


def _tensors_in(*values: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _storages_in(*values: object) -> list[torch.UntypedStorage]:
    return [tensor.untyped_storage() for tensor in _tensors_in(values) if tensor.layout == torch.strided]


class OperationTrace(DispatchMode):
    """Lists each operation with its arguments. Equal lists mean that two functions compute the same of their inputs."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.operations: list[object] = []
        self._numbers: dict[int, int] = {}
        self._kept: list[Tensor] = []  # so that no later tensor gets the same `id`
        self._number(inputs)

    def __torch_dispatch__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        self.operations.append([str(func), self.describe(args), self.describe(sorted((kwargs or {}).items()))])
        result = func(*args, **kwargs or {})
        self._number(_tensors_in(result))
        return result

    def describe(self, value: object) -> object:
        """Returns a value as plain JSON. A tensor is named by its origin, or by its numbers if it is a constant."""
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if not isinstance(value, Tensor):
            return str(value)
        if id(value) in self._numbers:
            return self._numbers[id(value)]
        return {"dtype": str(value.dtype), "values": str(value.tolist())}

    def _number(self, tensors: Sequence[Tensor]) -> None:
        """Gives each tensor the next number, by which `describe` refers to it."""
        for tensor in tensors:
            self._numbers[id(tensor)] = len(self._kept)
            self._kept.append(tensor)


class MemoryTrace(DispatchMode):
    """Records each block of memory that an operation allocates, and the moment at which it is freed."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: list[int] = []  # of each block, in bytes
        self._events: list[tuple[int, int]] = []  # a block's number, with 1 if it is allocated or -1 if it is freed

    def __torch_dispatch__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        result = func(*args, **kwargs or {})
        given = set(map(id, _storages_in(args, kwargs)))
        for storage in _storages_in(result):
            if id(storage) not in given:  # a view or an operation in place allocates nothing
                self._events.append((len(self.sizes), 1))
                weakref.finalize(storage, self._events.append, (len(self.sizes), -1))
                self.sizes.append(storage.nbytes())
        return result

    def peak(self, sizes: Sequence[float] | None = None) -> float:
        """Returns the most bytes that were in use at once, or that would be if the blocks had other `sizes`."""
        sizes = self.sizes if sizes is None else sizes
        used = peak = 0.0
        for block, sign in self._events:
            used += sign * sizes[block]
            peak = max(peak, used)
        return peak

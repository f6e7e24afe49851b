"""Random numbers, drawn before a step and handed to the model as it asks for them.

Left to themselves, eager, stacked and compiled code would each draw different numbers. With numbers drawn beforehand,
all get the same, and the members of a pack share the work of drawing.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

UNIFORM, NORMAL = 0, 1
_BY_SIZE: dict[Callable, int] = {torch.rand: UNIFORM, torch.randn: NORMAL}
_BY_EXAMPLE: dict[Callable, int] = {torch.rand_like: UNIFORM, torch.randn_like: NORMAL}

RandomPools = tuple[Tensor, Tensor]


def draw(counts: Sequence[int], generator: torch.Generator, dtype: torch.dtype) -> RandomPools:
    """Draws the uniform and the normal numbers of one step."""
    return (
        torch.rand(counts[UNIFORM], generator=generator, device=generator.device, dtype=dtype),
        torch.randn(counts[NORMAL], generator=generator, device=generator.device, dtype=dtype),
    )


class PresampledRng(TorchFunctionMode):
    """Answers the model's random calls with consecutive pieces of the pools."""

    def __init__(self, pools: RandomPools) -> None:
        super().__init__()
        self.pools = pools
        self.counts = [0, 0]

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func in _BY_SIZE:
            size = kwargs.get("size") or (args[0] if isinstance(args[0], Sequence) else args)
            return self.take(_BY_SIZE[func], size)
        if func in _BY_EXAMPLE:
            return self.take(_BY_EXAMPLE[func], args[0].shape)
        if func is F.dropout:
            return self._dropout(*args, **kwargs)
        return func(*args, **kwargs)

    def take(self, kind: int, size: Sequence[int]) -> Tensor:
        """Returns the next numbers of a pool, as a copy, since the pack shares the pools."""
        start, count = self.counts[kind], math.prod(size)
        self.counts[kind] = start + count
        return self.pools[kind].narrow(0, start, count).view(tuple(size)).clone()

    def _dropout(self, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        """Does what `F.dropout` does, with numbers from the uniform pool and never in place."""
        if not training or p == 0:
            return x
        return x * (self.take(UNIFORM, x.shape) >= p).to(x.dtype).mul(1 / (1 - p))


class CountingRng(PresampledRng):
    """Counts how many numbers a model draws, and answers each call with 0.5 in the dtype and device of `like`."""

    def __init__(self, like: Tensor) -> None:
        super().__init__((like, like))

    def take(self, kind: int, size: Sequence[int]) -> Tensor:
        self.counts[kind] += math.prod(size)
        return self.pools[kind].new_full(tuple(size), 0.5)

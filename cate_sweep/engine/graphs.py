"""CUDA graphs: a whole step in one launch."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UP = 2


class Graphed:
    """Calls a function that works in place. After a few real calls with one shape, it replays a recording of it."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._stream = torch.cuda.Stream()
        self._calls: Counter[torch.Size] = Counter()
        self._graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}

    def __call__(self, *arguments: Tensor) -> None:
        shape = arguments[0].shape
        self._calls[shape] += 1
        if self._calls[shape] <= _WARM_UP:
            self._warm_up(*arguments)
            return
        if shape not in self._graphs:
            self._graphs[shape] = self._record([argument.clone() for argument in arguments])
        graph, inputs = self._graphs[shape]
        for recorded, argument in zip(inputs, arguments, strict=True):
            recorded.copy_(argument)
        graph.replay()

    def _warm_up(self, *arguments: Tensor) -> None:
        """Libraries set themselves up on a stream's first use, which must not be recorded."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._function(*arguments)
        torch.cuda.current_stream().wait_stream(self._stream)

    def _record(self, inputs: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor]]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            self._function(*inputs)  # recorded, not run
        return graph, inputs

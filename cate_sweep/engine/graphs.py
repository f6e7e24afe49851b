"""CUDA graphs, which replay all the kernels of a step with one launch."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

_WARM_UP_CALLS = 2  # libraries set themselves up on first use, and that must not be recorded
_TOLERANCE = 1e-3  # of a norm: kernels that add atomically do not repeat themselves bit for bit


class _Recording(NamedTuple):
    """A graph, with the tensors that it reads and the one that it writes."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor

    def replay(self, inputs: Sequence[Tensor]) -> Tensor:
        """Runs the graph on these inputs, and returns a copy of its output."""
        for recorded, given in zip(self.inputs, inputs, strict=True):
            recorded.copy_(given)
        self.graph.replay()
        return self.output.clone()  # the graphs share their memory, so the next replay may overwrite it


class GraphRecorder:
    """Calls functions of tensors, and replays a recording of each that it has seen a few times with the same shapes.

    Each recording is first checked against an unrecorded call from the same state. If it cannot be made or disagrees,
    all later calls run unrecorded, and `failure` says why. The recorder holds no function, since a bound method would
    make a reference cycle that keeps a finished pack on the GPU.
    """

    def __init__(self, state: Sequence[Tensor]) -> None:
        """Takes as `state` every tensor that the functions change in place."""
        self.failure: str | None = None
        self._state = state
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()
        self._calls: Counter[Hashable] = Counter()
        self._recordings: dict[Hashable, _Recording] = {}

    def call(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Returns `function(*inputs)`. The third call with a shape records a graph, and later calls replay it."""
        key = function.__name__, inputs[0].shape
        if self.failure:
            return function(*inputs)
        if key in self._recordings:
            return self._recordings[key].replay(inputs)
        self._calls[key] += 1
        with self._side_stream():
            if self._calls[key] <= _WARM_UP_CALLS:
                return function(*inputs)
            return self._call_and_record(key, function, inputs)

    def _call_and_record(self, key: Hashable, function: Callable[..., Tensor], inputs: Sequence[Tensor]) -> Tensor:
        """Calls the function, records it, and keeps the recording if it agrees. Otherwise it sets `failure`.

        It returns the unrecorded call's output, and leaves the state as that call left it.
        """
        before = [tensor.clone() for tensor in self._state]
        recorded_inputs, first_inputs = ([tensor.clone() for tensor in inputs] for _ in range(2))
        with _synchronizations() as found:
            output = function(*first_inputs)
        after = [tensor.clone() for tensor in self._state]
        try:
            if found:  # caught beforehand, because a capture that fails can leave CUDA's allocator unusable
                raise RuntimeError("it copies between the GPU and the host, or waits for the GPU")
            self._restore(before)
            del before
            recording = self._record(function, recorded_inputs)
            if not all(map(_agree, [recording.replay(inputs), *self._state], [output, *after], strict=True)):
                raise RuntimeError("a recorded step gave other numbers than an unrecorded one")
            self._recordings[key] = recording
        except RuntimeError as error:
            self.failure = str(error).partition("\n")[0]
            self._recordings.clear()
        self._restore(after)
        return output

    def _record(self, function: Callable[..., Tensor], inputs: list[Tensor]) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local"):
            output = function(*inputs)  # its kernels are recorded, not run
        return _Recording(graph, inputs, output)

    def _restore(self, values: Sequence[Tensor]) -> None:
        """Copies these values into the tensors of the state."""
        for tensor, value in zip(self._state, values, strict=True):
            tensor.copy_(value)

    @contextmanager
    def _side_stream(self) -> Iterator[None]:
        """Runs the block on the stream that records, in order with the work before and after it."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.current_stream().wait_stream(self._stream)


@contextmanager
def _synchronizations() -> Iterator[list[str]]:
    """Yields a list that, after the block, has a message for each time that the host waited for the GPU."""
    found: list[str] = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        mode = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield found
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    found += [str(each.message) for each in caught or () if "called a synchronizing" in str(each.message)]


def _agree(found: Tensor, expected: Tensor) -> bool:
    """Returns whether two tensors agree row by row. Rows that are not finite, as after a divergence, are skipped."""
    if not expected.is_floating_point():
        return torch.equal(found, expected)
    size, error = (torch.linalg.vector_norm(rows, dim=-1) for rows in (expected, found - expected))
    return bool(((error <= _TOLERANCE * size) | ~size.isfinite()).all())

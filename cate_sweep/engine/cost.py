"""The time and memory of one model's step, extrapolated from steps on two small batches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cate_sweep.engine.functional import FunctionalModel, tensors_of
from cate_sweep.engine.layers import PRODUCTS
from cate_sweep.engine.model import Batch, Model, step_metrics
from cate_sweep.engine.rng import CountingRng
from cate_sweep.engine.tracing import MemoryTrace

# A step is traced alone and in float32. Stacking and bfloat16 add copies, and libraries add workspace.
_MEMORY_MARGIN = 2

_RECURRENT = {torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu}
_FFTS = {torch.fft.rfft, torch.fft.irfft}


@dataclass(frozen=True)
class Cost:
    """What one model needs for a step on a full batch. Sizes are in numbers, not in bytes."""

    weights: int  # The number of trained parameters.
    frozen: int  # The number of parameters that are not trained.
    buffers: int
    calls: int  # The number of calls of PyTorch functions in the forward pass.
    products: float  # multiplications in the forward pass's matrix products and convolutions
    allocated: float  # all the intermediate results of both passes
    peak: float  # The most intermediate results that exist at once, plus the batch and its random numbers.
    plain_because: str | None = None  # why the model needs the plain step, if it does
    transformed: float = 0  # the samples of the signals that go into or come out of the forward pass's FFTs

    @property
    def seconds(self) -> float:
        """A rough time for an uncompiled step on one core. It steers packing and compiling, and never a result."""
        arithmetic = 4e-11 * self.products + 3e-10 * self.allocated + 1e-9 * self.weights
        return self.python_seconds + self.fft_seconds + arithmetic

    @property
    def python_seconds(self) -> float:
        """The part of `seconds` that goes to calling PyTorch, which the members of a stack share."""
        return 3e-5 * self.calls

    @property
    def fft_seconds(self) -> float:
        """The part of `seconds` that goes to FFTs and to the arithmetic on their complex numbers."""
        return 7e-9 * self.transformed

    @property
    def state(self) -> int:
        """How many numbers a model holds between steps: weights, gradient, Adam's moments and the best weights."""
        return 5 * self.weights + 2 * self.buffers

    @property
    def working(self) -> float:
        """How many numbers a model needs during its step, in addition to `state`."""
        return _MEMORY_MARGIN * self.peak + 1.5 * self.frozen  # frozen weights, and their copy in bfloat16


class _Meter(CountingRng):
    """Counts the calls, the multiplications and the Fourier-transformed samples of a forward pass."""

    def __init__(self, like: Tensor, is_plain: bool = False) -> None:
        super().__init__(like)
        self.calls = self.products = self.transformed = 0
        self._is_plain = is_plain

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        if self._is_plain:  # such a model gets real random numbers
            result = func(*args, **kwargs or {})
        else:
            result = super().__torch_function__(func, types, args, kwargs)
        if func in _RECURRENT and args[0].ndim == 3:
            self.calls += args[0].shape[1 if args[-1] else 0]  # one for each time point; the last is `batch_first`
            self.products += math.prod(args[0].shape[:2]) * sum(weight.numel() for weight in args[2])
        elif func is F.multi_head_attention_forward:
            self.products += args[0].numel() * (4 * args[0].shape[-1] + 2 * len(args[1]))
        elif isinstance(result, Tensor):
            self.calls += 1
            if func in PRODUCTS:
                weight = args[1] if len(args) > 1 else (kwargs or {})["weight"]
                self.products += result.numel() * math.prod(weight.shape[1:])
            elif func.__name__ in ("matmul", "bmm") and args:
                self.products += result.numel() * args[0].shape[-1]
            elif func in _FFTS and args:
                self.transformed += max(args[0].numel(), result.numel())
        return result


def measure(
    model: Model, small: Batch, double: Batch, rows: int, evaluation_rows: int, plain_because: str | None
) -> Cost:
    """Returns the cost of a step on `rows` samples, extrapolated from steps on the batches `small` and `double`.

    Both batches are for a stack of one, and `double` is twice as large. The peak memory also covers evaluating
    `evaluation_rows` samples.
    """
    trace = _trace_plain if plain_because else _trace
    small_meter, small_memory = trace(model, small)
    meter, memory = trace(model, double)
    growth = rows / double.x.shape[1]
    # Evaluation keeps nothing for a backward pass, so it needs no more memory than a step on half as many samples.
    memory_growth = max(rows, evaluation_rows / 2) / double.x.shape[1]
    inputs = memory_growth * (2 * double.x.numel() + sum(meter.counts))
    weights = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    frozen = sum(weight.numel() for weight in model.parameters()) - weights
    buffers = sum(buffer.numel() for buffer in model.buffers())
    if plain_because:  # each member has its own frozen weights, and copies them as it does its buffers
        frozen, buffers = 0, buffers + frozen
    return Cost(
        weights=weights,
        frozen=frozen,
        buffers=buffers,
        calls=meter.calls,
        products=growth * meter.products,
        allocated=sum(_block_sizes(small_memory, memory, growth)) / 4,
        peak=memory.peak(_block_sizes(small_memory, memory, memory_growth)) / 4 + inputs,
        plain_because=plain_because,
        # The FFTs of weights do not grow with the batch.
        transformed=meter.transformed + 2 * (growth - 1) * (meter.transformed - small_meter.transformed),
    )


def _trace(model: Model, batch: Batch) -> tuple[_Meter, MemoryTrace]:
    """Runs one stacked forward and backward pass, and returns its counts of operations and its memory trace."""
    weights, others = ({name: each.detach()[None] for name, each in part.items()} for part in tensors_of(model))
    with MemoryTrace() as memory:
        FunctionalModel(model, stacked=True, mixed=False).gradients(weights, others, batch, meter := _Meter(batch.x))
    return meter, memory


def _trace_plain(model: Model, batch: Batch) -> tuple[_Meter, MemoryTrace]:
    """Does what `_trace` does with the real module, which is left in training mode and holding gradients."""
    model.train().zero_grad()
    with MemoryTrace() as memory:
        with _Meter(batch.x, is_plain=True) as meter:
            loss = step_metrics(model, Batch(*(part[0] for part in batch)))["loss"]
        loss.backward()
    return meter, memory


def _block_sizes(small: MemoryTrace, double: MemoryTrace, growth: float) -> list[float]:
    """Returns the bytes of each block that a step would allocate on `growth` times the larger batch."""
    if len(small.sizes) != len(double.sizes):  # the operations depend on the batch's size, and cannot be paired
        return [size * max(growth, 1) for size in double.sizes]
    return [_extrapolate(*pair, growth) for pair in zip(small.sizes, double.sizes, strict=True)]


def _extrapolate(small: int, double: int, growth: float) -> float:
    """Scales a result's size, which may be constant, linear or (as a Gram matrix is) quadratic in the batch's size."""
    power = math.log2(double / small) if double > small > 0 else 0
    return double * growth ** min(power, 2)

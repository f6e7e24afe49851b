"""A dry run of a stage on a few made-up samples: can it be packed, and what will it cost?"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from cate_sweep.engine.model import Batch, Metrics, Model, Shape, Stage
from cate_sweep.engine.precision import LAYERS
from cate_sweep.engine.rng import CountingRng
from cate_sweep.engine.step import Steps, tensors_of

_ROWS = 4  # of each domain
_MARK = 2**-6  # the value of every inherited weight

# Words in PyTorch's error -> what to change.
_ADVICE = {
    "random": "Draw only while self.training, with torch.rand, torch.randn, their _like forms or nn.Dropout: "
    "for a permutation use torch.rand(n).argsort(), for a mask torch.rand_like(x) < p. "
    "Give attention and recurrent layers dropout=0.",
    "data-dependent control flow": "Replace an 'if' on a tensor with torch.where.",
    ".item()": "Keep values as tensors: drop .item(), float() and int(), and use torch.where for an 'if'.",
    "dynamic shape": "Replace boolean indexing, nonzero and unique with a mask that multiplies, or torch.where.",
    "setup_context": "Replace the autograd.Function: (1 + c) * x.detach() - c * x reverses a gradient. "
    "torch.distributions uses one too: transform draws of torch.rand instead.",
    "require grad": "Do without an inner autograd.grad or backward: write that gradient out.",
    "data pointer": "Stay in PyTorch: drop .numpy() and .tolist().",
    "Batching rule not implemented": "Write this operation from simpler ones, such as a recurrent layer as a loop.",
    "a buffer was replaced": "Change a buffer in place, as in self.mean.lerp_(new.detach(), 0.1): do not assign to it.",
    "`data`": "Constrain a weight where it is used, as in F.linear(x, w.renorm(2, 0, 1)): do not assign to .data.",
    "inplace arithmetic": "Replace the in-place operation with one that returns a new tensor.",
}


class UnsupportedModelError(Exception):
    """A model that the engine cannot train. The message says what to change."""


@dataclass(frozen=True)
class Cost:
    """Of one model's step."""

    weights: int
    calls: int  # of PyTorch, going forward
    products: float  # multiplications in matrix products and convolutions, going forward
    activations: float  # numbers that those calls return
    figures: tuple[str, ...]

    @property
    def seconds(self) -> float:
        """Roughly, uncompiled on one core. Only the sizes of packs and the choice to compile depend on it."""
        return 3e-5 * self.calls + 2e-11 * self.products + 7e-10 * self.activations + 3e-9 * self.weights


class _Meter(CountingRng):
    def __init__(self) -> None:
        super().__init__((torch.empty(0), torch.empty(0)))
        self.calls = self.products = self.activations = 0

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        result = super().__torch_function__(func, types, args, kwargs)
        if isinstance(result, Tensor):
            self.calls += 1
            self.activations += result.numel() * result.is_contiguous()  # or else it is most likely a view
            if func in LAYERS and len(args) > 1:
                self.products += result.numel() * math.prod(args[1].shape[1:])
            elif func.__name__ in ("matmul", "bmm") and args:
                self.products += result.numel() * args[0].shape[-1]
        return result


def probe(stage: Stage, shape: Shape, predicts: bool, parent: Model | None = None) -> Cost:
    model = stage.build(shape, seed=0).float()
    if parent is not None:
        model.inherit({name: torch.full_like(weight, _MARK) for name, weight in parent.state_dict().items()})
        if not any((weight == _MARK).all() for weight in model.state_dict().values()):
            raise UnsupportedModelError(
                f"{stage.model.__name__} takes no weight from the stage before it. "
                "Give the layers that they share the same names, or define inherit(weights)."
            )
    weights, buffers = tensors_of(model)
    if not weights:
        raise UnsupportedModelError(f"{stage.model.__name__} has no weights to train.")
    steps = Steps(model, stacked=True, mixed=False)
    rows = _ROWS * (shape.n_domains if stage.by_domain else 1)
    x = torch.randn(1, rows, *shape.sample, generator=torch.Generator().manual_seed(0))
    batch = Batch(x, torch.arange(rows)[None] % max(shape.n_classes, 1), x.flip(1), torch.zeros(1), torch.zeros(1))

    def stacked() -> dict[str, Tensor]:
        return tree_map(lambda tensor: tensor[None], weights | tree_map(torch.clone, buffers))

    def loss(meter: _Meter) -> Metrics:
        with torch.no_grad():
            return steps.loss(stacked(), batch, meter)

    try:
        figures, again = loss(meter := _Meter()), loss(_Meter())
        scores = steps.logits(stacked(), x)[0] if predicts else None
        if predicts:
            steps.features(stacked(), x)
    except RuntimeError as error:
        if advice := next((advice for words, advice in _ADVICE.items() if words in str(error)), None):
            raise UnsupportedModelError(f"{stage.model.__name__} cannot be trained in a pack. {advice}") from error
        raise
    if "loss" not in figures or any(figure.shape != (1,) for figure in figures.values()):
        raise UnsupportedModelError(
            f"{stage.model.__name__}.loss must return one number, or a dict of them that holds 'loss'."
        )
    if not torch.allclose(figures["loss"], again["loss"], equal_nan=True):
        raise UnsupportedModelError(
            f"{stage.model.__name__} gave two losses for one batch. Draw with torch.rand, not NumPy or 'random', "
            "and keep state in buffers, not in Python attributes."
        )
    if scores is not None and scores.shape != (rows, shape.n_classes):
        raise UnsupportedModelError(
            f"{stage.model.__name__}.head must give {shape.n_classes} scores a sample: use shape.n_classes."
        )
    scale = stage.batch_rows(shape) / rows
    n_weights = sum(weight.numel() for weight in weights.values())
    return Cost(n_weights, meter.calls, scale * meter.products, scale * meter.activations, tuple(figures))

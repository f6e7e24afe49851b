"""Running a stage on a few made-up samples before training, to see whether the engine can train it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from cate_sweep.engine.cost import Cost, measure
from cate_sweep.engine.functional import FunctionalModel, tensors_of
from cate_sweep.engine.model import Batch, Model, Shape, Stage
from cate_sweep.engine.rng import CountingRng
from cate_sweep.engine.steps import evaluation_rows
from cate_sweep.engine.tracing import muted

_MARK = 2**-6  # the value of every inherited weight, by which it is recognised

# For words in an error of PyTorch, what the user should change.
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


def probe(stage: Stage, shape: Shape, predicts: bool, parent: Model | None = None) -> Cost:
    """Checks that a stage's model can be trained, and returns what its step costs.

    `predicts` says whether the model will be tested, and `parent` is the model of the stage before.
    """
    with muted():
        model = stage.build(shape, seed=0).float()
        if parent is not None:
            _check_inherits(model, parent)
        if not tensors_of(model)[0]:
            raise UnsupportedModelError(f"{stage.model.__name__} has no weights to train.")
        few, twice_as_many = (_made_up_batch(stage, shape, rows) for rows in (2, 4))
        with _with_advice(model):
            _check_loss(model, twice_as_many)
            if predicts:
                _check_predictions(model, few.x, shape.n_classes)
            return measure(model, few, twice_as_many, stage.batch_rows(shape), evaluation_rows(stage, shape, "cuda"))


def _made_up_batch(stage: Stage, shape: Shape, rows_per_domain: int) -> Batch:
    """Returns a batch of noise for a stack of one."""
    rows = rows_per_domain * (shape.n_domains if stage.by_domain else 1)
    x = torch.randn(1, rows, *shape.sample, generator=torch.Generator().manual_seed(0))
    y = torch.arange(rows)[None] % max(shape.n_classes, 1)
    return Batch(x, y, x.flip(1), torch.zeros(1), torch.zeros(1))


def _stack_of_one(model: Model) -> dict[str, Tensor]:
    weights, others = tensors_of(model)
    return {name: tensor[None] for name, tensor in weights.items()} | {
        name: tensor.detach().clone()[None] for name, tensor in others.items()
    }


def _check_inherits(model: Model, parent: Model) -> None:
    model.inherit({name: torch.full_like(weight, _MARK) for name, weight in parent.state_dict().items()})
    if not any((weight == _MARK).all() for weight in model.state_dict().values()):
        raise UnsupportedModelError(
            f"{type(model).__name__} takes no weight from the stage before it. "
            "Give the layers that they share the same names, or define inherit(weights)."
        )


def _check_loss(model: Model, batch: Batch) -> None:
    name, stacked = type(model).__name__, FunctionalModel(model, stacked=True, mixed=False)
    with torch.no_grad():
        first, second = (stacked.loss(_stack_of_one(model), batch, CountingRng(batch.x)) for _ in range(2))
    if "loss" not in first or any(metric.shape != (1,) for metric in first.values()):
        raise UnsupportedModelError(f"{name}.loss must return one number, or a dict of them that holds 'loss'.")
    if not torch.allclose(first["loss"], second["loss"], equal_nan=True):
        raise UnsupportedModelError(
            f"{name} gave two losses for one batch. Draw with torch.rand, not NumPy or 'random', "
            "and keep state in buffers, not in Python attributes."
        )


def _check_predictions(model: Model, x: Tensor, n_classes: int) -> None:
    stacked, tensors = FunctionalModel(model, stacked=True, mixed=False), _stack_of_one(model)
    stacked.features(tensors, x)
    if stacked.logits(tensors, x).shape != (*x.shape[:2], n_classes):
        name = type(model).__name__
        raise UnsupportedModelError(f"{name}.head must give {n_classes} scores a sample: use shape.n_classes.")


@contextmanager
def _with_advice(model: Model) -> Iterator[None]:
    """Turns the errors that `vmap` raises into advice."""
    try:
        yield
    except RuntimeError as error:
        for words, advice in _ADVICE.items():
            if words in str(error):
                raise UnsupportedModelError(f"{type(model).__name__} cannot be trained in a pack. {advice}") from error
        raise

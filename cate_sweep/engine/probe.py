"""Runs a stage on a few made-up samples before training, to check that it trains and whether it can be stacked."""

import torch
from torch import Tensor

from cate_sweep.engine.cost import Cost, measure
from cate_sweep.engine.generators import preserved_generators, seed_generators
from cate_sweep.engine.model import Batch, Model, Shape, has_features, regularizer_of, step_metrics
from cate_sweep.engine.stackability import why_not_stackable
from cate_sweep.engine.stage import Stage
from cate_sweep.engine.steps import evaluation_rows, made_up_batch
from cate_sweep.engine.tracing import muted

_MARK = 2**-6  # the value of every inherited weight, by which it is recognised


class UnsupportedModelError(Exception):
    """A model that the engine cannot train. The message says what to change."""


def probe(stage: Stage, shape: Shape, predicts: bool, parent: Model | None = None, is_built_in: bool = False) -> Cost:
    """Checks that a stage's model can be trained, and returns what its step costs and whether that must be plain.

    Args:
        stage: The stage.
        shape: The sizes that its model is built for.
        predicts: Whether the model will be asked for class scores.
        parent: The model of the stage before.
        is_built_in: Whether it is one of cate-sweep's own, which tests show to train and to stack. That saves time.
    """
    few, twice_as_many = (made_up_batch(stage, shape, rows) for rows in (2, 4))
    with muted(), preserved_generators():
        plain_because = None if is_built_in else _check(stage, shape, twice_as_many, predicts)
        model = stage.build(shape, seed=0).float()
        rows = stage.batch_rows(shape), evaluation_rows(stage, shape, "cuda")
        cost = measure(model, few, twice_as_many, *rows, plain_because)
        if parent is not None:
            _check_inherits(model, parent)
        return cost


def _check(stage: Stage, shape: Shape, batch: Batch, predicts: bool) -> str | None:
    """Raises an error if a user's model cannot train. Otherwise it returns why it needs the plain step, if it does."""
    first, second = (_first_loss(stage, shape, Batch(*(part[0].clone() for part in batch)), predicts) for _ in range(2))
    if not torch.allclose(first, second, equal_nan=True):
        return "it gave two losses from one seed. Its results will repeat only if it draws from global generators"
    return why_not_stackable(stage.build(shape, seed=0).float(), batch, predicts)


def _first_loss(stage: Stage, shape: Shape, batch: Batch, predicts: bool) -> Tensor:
    """Returns a new model's loss on a batch, after a plain forward and backward pass from seed 0.

    Raises `UnsupportedModelError` if the engine cannot train the model. The model's own errors pass through.
    """
    seed_generators(0)
    model = stage.build(shape, seed=0).float()
    name, weights = type(model).__name__, dict(model.named_parameters())
    if predicts:
        _check_predictions(model, batch.x.clone(), shape.n_classes)
    metrics = step_metrics(model.train(), batch)
    if dict(model.named_parameters()).keys() != weights.keys():
        raise UnsupportedModelError(
            f"{name} makes layers while it runs, which no optimiser would train. "
            "Make them in __init__, with nn.LazyLinear where a size is unknown."
        )
    if "loss" not in metrics or not all(isinstance(each, Tensor) and each.ndim == 0 for each in metrics.values()):
        raise UnsupportedModelError(f"{name}.loss must return one number, or a dict of them that holds 'loss'.")
    if not metrics["loss"].requires_grad:
        raise UnsupportedModelError(f"{name} has no weights to train.")
    metrics["loss"].backward()
    if any(weight.grad is not None and weight.grad.is_sparse for weight in weights.values()):
        raise UnsupportedModelError(f"{name} has sparse gradients, which Adam cannot use. Set sparse=False.")
    if stage.shapes_labels:
        _check_uses_label_loss(model, batch)
    return metrics["loss"].detach()


def _check_predictions(model: Model, x: Tensor, n_classes: int) -> None:
    """Raises `UnsupportedModelError` unless the model returns one tensor of shape (samples, classes)."""
    with torch.no_grad():
        logits = model.eval()(x)
        if has_features(type(model)):
            model.features(x)
    if not isinstance(logits, Tensor) or logits.shape != (len(x), n_classes):
        found = f"shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        raise UnsupportedModelError(
            f"{type(model).__name__} must give {n_classes} scores a sample, but gave {found} for {len(x)} samples. "
            "Return one tensor, sized by a module's argument n_outputs or a Model's shape.n_classes."
        )


def _check_uses_label_loss(model: Model, batch: Batch) -> None:
    """Raises `UnsupportedModelError` if class weights and label smoothing would have no effect on the loss.

    It finds out by setting them to NaN, so the model is unusable afterwards.
    """
    regularizer = regularizer_of(model)
    assert regularizer
    for name, buffer in regularizer.named_buffers():
        if name in ("class_weights", "label_smoothing"):
            buffer.fill_(torch.nan)
    if not step_metrics(model, batch)["loss"].isnan():
        raise UnsupportedModelError(
            f"class_weight and label_smoothing would not reach {type(model).__name__}.loss. "
            "Call self.label_loss(logits, y) there, in place of F.cross_entropy."
        )


def _check_inherits(model: Model, parent: Model) -> None:
    """Loads marker values into the model as `parent`'s weights, and raises `UnsupportedModelError` if none arrives."""
    model.inherit({name: torch.full_like(weight, _MARK) for name, weight in parent.state_dict().items()})
    if not any((weight == _MARK).all() for weight in model.state_dict().values()):
        raise UnsupportedModelError(
            f"{type(model).__name__} takes no weight from the stage before it. "
            "Give the layers that they share the same names, or define inherit(weights)."
        )

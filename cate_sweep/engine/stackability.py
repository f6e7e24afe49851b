"""Decides whether a model may be stacked and compiled, or must take the plain step.

Stacking runs a model's Python code once for many members, and compiling runs it once for all steps. Both are correct
only if the model's outputs depend on nothing but its inputs, parameters and buffers. If that is in doubt, the model
takes the plain step, which is slower but works for any model.
"""

import warnings
from copy import deepcopy
from inspect import isfunction

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized

from cate_sweep.engine.functional import FunctionalModel, Tensors, stack_of_one
from cate_sweep.engine.generators import generator_states
from cate_sweep.engine.model import Batch, Model, has_features, step_metrics
from cate_sweep.engine.module_state import Snapshot
from cate_sweep.engine.rng import CountingRng, PresampledRng, RandomPools, draw
from cate_sweep.engine.torch_private import has_hooks, times_changed

# A stacked result may differ from the plain one by `_TOLERANCE` times its own norm, plus `_ROUNDING` times the largest
# norm among the compared tensors.
_TOLERANCE, _ROUNDING = 1e-3, 1e-5

# Maps a phrase in an error of `vmap` to the explanation that the user is given.
_CAUSES = {
    "random": "it draws random numbers other than with torch.rand, torch.randn and nn.Dropout",
    "data-dependent control flow": "it has an 'if' on a tensor",
    ".item()": "it turns a tensor into a Python number",
    "dynamic shape": "the shape of one of its results depends on the data",
    "setup_context": "it uses an autograd.Function",
    "require grad": "it computes a gradient of its own",
    "data pointer": "it reads a tensor outside PyTorch",
    "`data`": "it uses a tensor's .data",
    "a buffer was replaced": "it assigns to a buffer",
    "atching rule": "it has a layer that PyTorch cannot stack, such as a recurrent one",
}


def why_not_stackable(model: Model, batch: Batch, predicts: bool) -> str | None:
    """Returns the reason why a model needs the plain step, or None if a stacked step equals a plain one.

    The batch is for a stack of one. The model may be changed.
    """
    if reason := _obstacle_in_structure(model):
        return reason
    try:
        with warnings.catch_warnings(action="ignore"):
            return _obstacle_in_step(model, batch, predicts)
    except Exception as error:  # whatever fails here may yet work on the plain step, which is tried next
        known = (cause for words, cause in _CAUSES.items() if words in str(error))
        return next(known, "it fails when stacked, with: " + str(error).partition("\n")[0][:120].rstrip("."))


def _obstacle_in_structure(model: Model) -> str | None:
    """Returns a reason against stacking that shows without running the model, such as a hook, or None."""
    if any(map(is_parametrized, model.modules())):
        return "it has a parametrization"
    if has_hooks(model):
        return "it has hooks"
    if any(type(module).train is not nn.Module.train for module in model.modules()):
        return "it has a train() of its own"
    if any(tensor.is_complex() for tensor in (*model.parameters(), *model.buffers())):
        return "it has complex weights"
    return None


def _obstacle_in_step(model: Model, batch: Batch, predicts: bool) -> str | None:
    """Runs a stacked and a plain step, and returns a reason against stacking, or None if there is none.

    The reasons are that the results differ, or that the model changes its own state or draws from a global generator.
    Errors of either step are raised.
    """
    # The engine finds out on a copy which weights are trained, so the copy must work too.
    copy, twin = deepcopy(model), deepcopy(model)
    model.train()
    shared = _shared_state(model)
    state, generators = Snapshot([model, shared], without=model.buffers()), generator_states()
    changes = [times_changed(weight) for weight in model.parameters()]
    with torch.no_grad():
        weights, others = stack_of_one(twin)
        FunctionalModel(twin, stacked=True, mixed=False).loss(weights | others, batch, rng := CountingRng(batch.x))
    pools = draw(rng.counts, torch.Generator().manual_seed(0), batch.x.dtype)
    found = _stacked_step(copy, batch, pools, predicts)

    expected = _plain_step(model, Batch(*(part[0].clone() for part in batch)), pools)
    shared.update(_shared_state(model))
    if changes != [times_changed(weight) for weight in model.parameters()]:
        return "it changes its own weights"
    if state.is_outdated:
        return "it keeps state in Python attributes"
    if predicts:
        state = Snapshot([model.eval()])
        with torch.no_grad():
            expected["logits"] = model(batch.x[0].clone())
        if state.is_outdated:
            return "it changes itself while it is evaluated"
    if generators != generator_states():
        return _CAUSES["random"]
    return None if _agree(found, expected) else "a stacked step gave other numbers than a plain one"


def _stacked_step(model: Model, batch: Batch, pools: RandomPools, predicts: bool) -> Tensors:
    """Runs the model as a stack of one. Returns its loss, gradients, buffers and, if it `predicts`, its logits."""
    stacked, (weights, others) = FunctionalModel(model, stacked=True, mixed=False), stack_of_one(model)
    batch = Batch(*(part.clone() for part in batch))
    metrics, gradients = stacked.gradients(weights, others, batch._replace(x=batch.x.clone()), PresampledRng(pools))
    found = {"loss": metrics["loss"], **gradients, **{name: others[name] for name, _ in model.named_buffers()}}
    if predicts:
        if has_features(type(model)):
            stacked.features(weights | others, batch.x.clone())
        found["logits"] = stacked.logits(weights | others, batch.x)
    return {name: tensor[0] for name, tensor in found.items()}


def _plain_step(model: Model, batch: Batch, pools: RandomPools) -> Tensors:
    """Runs the real module forward and backward, and returns its loss, gradients and buffers by name."""
    with PresampledRng(pools):
        loss = step_metrics(model, batch)["loss"]
    loss.backward()
    gradients = {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}
    return {"loss": loss.detach(), **gradients, **dict(model.named_buffers())}


def _agree(found: Tensors, expected: Tensors) -> bool:
    """Returns whether both dicts have the same names, and tensors that are equal within the tolerances."""
    if found.keys() != expected.keys():
        return False
    rounding = _ROUNDING * max(map(_norm, expected.values()))
    errors = {name: _norm(found[name].double() - expected[name].double()) for name in expected}
    return all(errors[name] <= _TOLERANCE * _norm(expected[name]) + rounding for name in expected)


def _norm(tensor: Tensor) -> float:
    """Returns a tensor's L2 norm, counting NaN and infinite values as 0."""
    return float(tensor.detach().double().nan_to_num(0, 0, 0).norm())


def _own_classes(model: Model) -> set[type]:
    """Returns the classes of a model's parts that belong to neither PyTorch nor cate-sweep."""
    classes = {base for module in model.modules() for base in type(module).__mro__}
    return {each for each in classes if each.__module__.partition(".")[0] not in ("builtins", "torch", "cate_sweep")}


def _shared_state(model: Model) -> dict[object, object]:
    """Returns the attributes of a model's own classes, and the globals that their methods name."""
    found: dict[object, object] = {}
    for own in _own_classes(model):
        found |= {(own, name): value for name, value in vars(own).items() if not name.startswith("__")}
        for function in filter(isfunction, vars(own).values()):
            named = function.__globals__.keys() & set(function.__code__.co_names)
            found |= {(function, name): function.__globals__[name] for name in named}
    return found

"""A model's loss, gradients and predictions as functions of its tensors, for one model or a stack of them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from cate_sweep.engine.layers import ContiguousNorms, MixedPrecision
from cate_sweep.engine.model import Batch, Metrics, Model, step_metrics
from cate_sweep.engine.rng import PresampledRng

Tensors = dict[str, Tensor]


def tensors_of(model: Model) -> tuple[Tensors, Tensors]:
    """Returns the parameters that require a gradient, and the model's other parameters and buffers."""
    parameters = dict(model.named_parameters())
    weights = {name: weight.detach() for name, weight in parameters.items() if weight.requires_grad}
    frozen = {name: weight for name, weight in parameters.items() if name not in weights}
    return weights, frozen | dict(model.named_buffers())


def stack_of_one(model: Model) -> tuple[Tensors, Tensors]:
    """Returns copies of the tensors of `tensors_of`, each with a new first axis of length 1."""
    weights, others = ({name: each.detach().clone()[None] for name, each in part.items()} for part in tensors_of(model))
    return weights, others


class FunctionalModel:
    """Runs a model's code on tensors that are passed in, in place of its own parameters and buffers.

    If `stacked`, every tensor that goes in or comes out has a first axis of members. If `mixed`, products are in
    bfloat16.
    """

    def __init__(self, model: Model, stacked: bool, mixed: bool) -> None:
        self._caller = _MethodCaller(model)
        self._stacked, self._mixed = stacked, mixed
        named = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
        self._has_ties = len({id(tensor) for _, tensor in named}) < len(named)  # too slow to look for in each call

    def loss(self, tensors: Tensors, batch: Batch, rng: PresampledRng) -> Metrics:
        """Returns the batch's metrics, with the loss under "loss"."""

        def metrics(model: Model, batch: Batch) -> Metrics:
            with rng:
                return step_metrics(model, batch)

        self._set_training(True)
        return self._call(metrics, tensors, batch, self._mixed)

    def gradients(self, weights: Tensors, others: Tensors, batch: Batch, rng: PresampledRng) -> tuple[Metrics, Tensors]:
        """Returns the batch's metrics, and the gradient of each of the `weights` that the loss depends on."""
        weights = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
        with torch.enable_grad():
            metrics = self.loss(weights | others, batch, rng)
            # Members share no trained weight, so the sum's gradient is each one's own, even beside a NaN.
            found = torch.autograd.grad(metrics["loss"].sum(), list(weights.values()), allow_unused=True)
        gradients = {name: gradient for name, gradient in zip(weights, found, strict=True) if gradient is not None}
        return {name: metric.detach() for name, metric in metrics.items()}, gradients

    def logits(self, tensors: Tensors, x: Tensor, full_precision: bool = False) -> Tensor:
        """Returns the class scores of samples, in evaluation mode."""
        return self._evaluate(lambda model, x: model(x), tensors, x, self._mixed and not full_precision)

    def features(self, tensors: Tensors, x: Tensor) -> Tensor:
        """Returns what the model's head sees of each sample, in evaluation mode and at full precision."""
        return self._evaluate(lambda model, x: model.features(x).flatten(1), tensors, x, mixed=False)

    def _evaluate(self, action: Callable[[Model, Tensor], Tensor], tensors: Tensors, x: Tensor, mixed: bool) -> Tensor:
        """Returns `action(model, x)` for each member, in evaluation mode and without gradients."""
        self._set_training(False)
        with torch.no_grad():
            return self._call(action, tensors, x, mixed)

    def _call(self, action: Callable[[Model, Any], Any], tensors: Tensors, inputs: Any, mixed: bool) -> Any:
        """Returns `action(model, inputs)` for each member, with the model holding that member's tensors.

        Raises `RuntimeError` if the model assigns a new tensor to one of its buffers.
        """
        device = next(iter(tensors.values())).device

        def one_member(tensors: Tensors, inputs: Any) -> Any:
            def run(model: Model) -> Any:
                with self._modes(device, mixed):
                    return action(model, inputs)

            named = {f"model.{name}": value for name, value in tensors.items()}
            result = functional_call(self._caller, named, (run,), tie_weights=self._has_ties)
            if any(after is not before for after, before in zip(named.values(), tensors.values(), strict=True)):
                raise RuntimeError("a buffer was replaced")
            return result

        return vmap(one_member)(tensors, inputs) if self._stacked else one_member(tensors, inputs)

    @contextmanager
    def _modes(self, device: torch.device, mixed: bool) -> Iterator[None]:
        """Sets the default device, the layout of normalisation inputs and the precision for the block."""
        with ExitStack() as modes:
            if device.type != "cpu":
                modes.enter_context(device)  # so that a model's `torch.arange` lands on that device too
            if self._stacked:
                modes.enter_context(ContiguousNorms())
            if mixed:
                modes.enter_context(MixedPrecision())
            yield

    def _set_training(self, training: bool) -> None:
        if self._caller.training != training:
            self._caller.train(training)


class _MethodCaller(nn.Module):
    """Lets `functional_call`, which only calls `forward`, reach any of a model's methods."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.train()

    def forward(self, action: Callable[[Model], Any]) -> Any:
        return action(self.model)

"""One training step and one prediction, as functions of tensors, for one model or a stack of them."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from cate_sweep.engine.model import Batch, Metrics, Model
from cate_sweep.engine.precision import Mixed
from cate_sweep.engine.rng import PresampledRng, RandomPools

Tensors = dict[str, Tensor]

BETAS, EPSILON = (0.9, 0.999), 1e-8


class State(NamedTuple):
    """All that a step changes or that differs between models. In a stack, each tensor has a model axis first."""

    weights: Tensors
    buffers: Tensors
    mean: Tensors  # Adam's moments
    variance: Tensors
    rates: Tensors  # lr, weight_decay and clip_norm
    step: Tensor
    n_steps: Tensor

    def batch(self, x: Tensor, y: Tensor, other: Tensor | None = None) -> Batch:
        return Batch(x, y, x if other is None else other, self.step, self.step / self.n_steps)


def tensors_of(model: Model) -> tuple[Tensors, Tensors]:
    """The weights to train, and all else."""
    parameters = dict(model.named_parameters())
    weights = {name: weight.detach() for name, weight in parameters.items() if weight.requires_grad}
    frozen = {name: weight for name, weight in parameters.items() if name not in weights}
    return weights, frozen | dict(model.named_buffers())


class Steps:
    def __init__(self, model: Model, stacked: bool, mixed: bool) -> None:
        self._caller = _Caller(model)
        self._stacked = stacked
        named = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
        self._has_ties = len({id(tensor) for _, tensor in named}) < len(named)  # slow to look for in each call
        self._precision = Mixed if mixed else nullcontext

    def train(self, state: State, samples: Sequence[Tensor], pools: RandomPools) -> Tensor:
        """Updates the state in place, and returns the batch's figures along the last axis."""
        weights = {name: weight.detach().requires_grad_() for name, weight in state.weights.items()}
        batch = state.batch(*samples)
        with torch.enable_grad():
            figures = self.loss(weights | state.buffers, batch, PresampledRng(pools))
            # Models share no weight, so the sum's gradient is each one's own, even beside a NaN.
            gradients = torch.autograd.grad(figures["loss"].sum(), weights, allow_unused=True)
        with torch.no_grad():
            self._each(_adam)(state, {name: each for name, each in dict(gradients).items() if each is not None})
            return torch.stack([figure.to(state.step.dtype) for figure in figures.values()], -1)

    def loss(self, tensors: Tensors, batch: Batch, draws: PresampledRng) -> Metrics:
        def one(tensors: Tensors, batch: Batch) -> Metrics:
            with self._precision(), draws:
                figures = self._call(tensors, lambda model: model.loss(batch))
            return figures if isinstance(figures, dict) else {"loss": figures}

        self._set_training(True)
        return self._each(one)(tensors, batch)

    def classes(self, tensors: Tensors, samples: Sequence[Tensor]) -> Tensor:
        with self._precision():
            return self.logits(tensors, samples[0]).argmax(-1)

    def logits(self, tensors: Tensors, x: Tensor) -> Tensor:
        """At full precision, as the plain model gives them."""
        return self._evaluate(tensors, x, lambda model, x: model(x))

    def features(self, tensors: Tensors, x: Tensor) -> Tensor:
        return self._evaluate(tensors, x, lambda model, x: model.features(x).flatten(1))

    def _evaluate(self, tensors: Tensors, x: Tensor, action: Callable[[Model, Tensor], Tensor]) -> Tensor:
        self._set_training(False)
        with torch.no_grad():
            return self._each(lambda tensors, x: self._call(tensors, lambda model: action(model, x)))(tensors, x)

    def _each(self, function: Callable) -> Callable:
        return vmap(function) if self._stacked else function

    def _call(self, tensors: Tensors, action: Callable[[Model], Any]) -> Any:
        named = {f"model.{name}": value for name, value in tensors.items()}
        device = next(iter(tensors.values())).device
        with nullcontext() if device.type == "cpu" else device:  # so that a model's `torch.arange` lands there too
            result = functional_call(self._caller, named, (action,), tie_weights=self._has_ties)
        if any(after is not before for after, before in zip(named.values(), tensors.values(), strict=True)):
            raise RuntimeError("a buffer was replaced")
        return result

    def _set_training(self, training: bool) -> None:
        if self._caller.training != training:
            self._caller.train(training)


class _Caller(nn.Module):
    """Lets `functional_call` reach any of a model's methods."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.train()

    def forward(self, action: Callable[[Model], Any]) -> Any:
        return action(self.model)


def _adam(state: State, gradients: Tensors) -> Tensor:
    """`clip_grad_norm_`, then `torch.optim.Adam`, with rates that are tensors so that each model has its own."""
    rates = state.rates
    if "clip_norm" in rates:
        norm = torch.stack([torch.linalg.vector_norm(gradient) for gradient in gradients.values()]).norm()
        shrink = (rates["clip_norm"] / (norm + 1e-6)).clamp(max=1)
        gradients = {name: gradient * shrink for name, gradient in gradients.items()}
    step = state.step.add_(1)
    correction = (1 - BETAS[1] ** step).sqrt()
    size, epsilon = rates["lr"] * correction / (1 - BETAS[0] ** step), EPSILON * correction
    for name in gradients:
        weight = state.weights[name]
        gradient = torch.addcmul(gradients[name], weight, rates["weight_decay"])
        mean = state.mean[name].mul_(BETAS[0]).add_(gradient, alpha=1 - BETAS[0])
        variance = state.variance[name].mul_(BETAS[1]).add_(gradient.mul_(gradient), alpha=1 - BETAS[1])
        weight.sub_((mean / variance.sqrt().add_(epsilon)).mul_(size))
    return step

"""Gradient clipping and the optimisers, for all members of a stack at once."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from cate_sweep.engine.stage import Stage

_ADAM_DEFAULTS: dict = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
SGD_DEFAULTS: dict = {"momentum": 0.9, "dampening": 0, "nesterov": False, "maximize": False}


class StackOptimizer:
    """PyTorch's fused Adam, AdamW and SGD on a (members, weights) tensor. Each member has its own optimiser and rates.

    Neighbouring members with equal ones are updated as one tensor, so most steps are a single operation. SGD keeps
    its momentum in the place of Adam's mean.
    """

    def __init__(self, weights: Tensor, stages: Sequence[Stage]) -> None:
        self.gradient = torch.zeros_like(weights)
        self.state = {"mean": torch.zeros_like(weights), "variance": torch.zeros_like(weights)}
        self._weights = weights
        self._decays = [stage.weight_decay for stage in stages]
        self._kinds = [stage.optimizer for stage in stages]
        self._max_norms = None
        if stages[0].clip_norm is not None:
            self._max_norms = weights.new_tensor([[stage.clip_norm] for stage in stages])
        self._groups: dict[tuple[str, float, float], list[list[Tensor]]] = {}

    def start_epoch(self, rates: Sequence[float], steps_taken: int) -> None:
        """Sets each member's learning rate, and the number of steps that Adam's bias correction counts from."""
        runs = defaultdict(list)
        start = 0
        for setting, members in groupby(zip(self._kinds, rates, self._decays, strict=True)):
            stop = start + len(list(members))
            runs[setting].append(slice(start, stop))
            start = stop
        tensors = self._weights, self.gradient, self.state["mean"], self.state["variance"]
        self._groups = {}
        for setting, slices in runs.items():
            counters = torch.full([len(slices)], steps_taken, dtype=torch.float32, device=self._weights.device)
            self._groups[setting] = [*([tensor[rows] for rows in slices] for tensor in tensors), list(counters)]

    def clip(self) -> None:
        """Scales each member's gradient down to its `clip_norm`, as `clip_grad_norm_` does, if the stage has one."""
        if self._max_norms is not None:
            norms = torch.linalg.vector_norm(self.gradient, dim=1, keepdim=True)
            self.gradient.mul_((self._max_norms / (norms + 1e-6)).clamp(max=1))

    def step(self) -> None:
        """Updates the weights from `gradient`."""
        for (kind, lr, decay), (weights, gradients, means, variances, counters) in self._groups.items():
            settings: dict = {"lr": lr, "weight_decay": decay, "fused": True}
            if kind == "sgd":
                sgd(weights, gradients, [*means], **SGD_DEFAULTS, **settings)
            else:
                settings["decoupled_weight_decay"] = kind == "adamw"
                adam(weights, gradients, means, variances, [], counters, **_ADAM_DEFAULTS, **settings)

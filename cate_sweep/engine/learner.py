"""The models of one stack with their optimiser: taking a step, and predicting."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor

from cate_sweep.engine.functional import Tensors
from cate_sweep.engine.graphs import GraphRecorder
from cate_sweep.engine.optimizer import StackOptimizer
from cate_sweep.engine.pack import Arrays, Member
from cate_sweep.engine.rng import RandomPools
from cate_sweep.engine.steps import StepInputs, Steps
from cate_sweep.engine.weights import Weights


class Learner:
    """Trains the weights of a stack. Every tensor that goes in or comes out has a first axis of members."""

    def __init__(self, weights: Weights, members: Sequence[Member], steps: Steps, n_steps: int) -> None:
        stages = [member.stage for member in members]
        self.weights, self.like = weights, weights.trained
        self.reported = weights.snapshot() if members[0].keeps_earlier_weights else weights
        self.optimizer = StackOptimizer(weights.trained, stages)
        self._steps = steps
        self._steps_taken = weights.trained.new_zeros(len(stages))
        self._gradients = list(self._for_model(weights.layout.views(self.optimizer.gradient)).values())
        self._trained = self._for_model(weights.layout.views(weights.trained))
        self._buffers, self._frozen = self._for_model(weights.buffers), self._for_model(weights.frozen)
        self._clock = self._without_axis(self._steps_taken), self._without_axis(self._steps_taken + n_steps)
        self._recorder = GraphRecorder([self.optimizer.gradient, *weights.buffers.values()]) if steps.records else None

    def start_epoch(self, rates: Sequence[float], steps_taken: int) -> None:
        """Sets each member's learning rate, and the number of steps in the epochs before."""
        self.optimizer.start_epoch(rates, steps_taken)
        self._steps_taken.fill_(steps_taken)

    def step(self, samples: Sequence[Tensor], pools: RandomPools) -> Tensor:
        """Trains on one batch, and returns its metrics as (members, metrics)."""
        metrics = self._call(self._compute_gradient, *samples, *pools)
        self.optimizer.step()  # never recorded, since its rates are plain numbers that change between epochs
        self._steps_taken += 1
        return metrics

    def evaluating(self, reported: bool = False) -> AbstractContextManager[None]:
        """Returns the context in which to evaluate. It does nothing here, and exists to match `PlainLearner`."""
        return nullcontext()

    def logits(self, x: Tensor) -> Tensor:
        """Returns the class scores of the current weights, at the precision of training."""
        return self._call(self._compute_logits, x)

    def probabilities(self, x: Tensor) -> Tensor:
        """Returns the class probabilities of the reported epoch, at full precision."""
        tensors = self._for_model(self.reported.by_name())
        logits = self._steps.model.logits(tensors, self._without_axis(x), full_precision=True)
        return self._with_axis(logits).softmax(-1)

    def features(self, x: Tensor) -> Tensor:
        """Returns the features of the reported epoch, at full precision."""
        tensors = self._for_model(self.reported.by_name())
        return self._with_axis(self._steps.model.features(tensors, self._without_axis(x)))

    def keep(self, members: np.ndarray) -> None:
        """Saves the current weights of the members at these indices as the ones to report."""
        if self.reported is not self.weights and len(members):
            places = torch.as_tensor(members, device=self.like.device)
            for kept, present in zip(self.reported.changing.values(), self.weights.changing.values(), strict=True):
                kept[places] = present[places]

    def reported_weights(self, place: int) -> Arrays:
        """Returns a member's `state_dict` at the reported epoch. Of two tied weights, it has only one."""
        tensors = self.reported.by_name()
        return {name: tensors[name][place].numpy(force=True) for name in self._steps.weight_names if name in tensors}

    def checkpoint(self, place: int) -> Arrays | None:
        """Returns the state from which a member can resume."""
        return {name: tensor[place].numpy(force=True).copy() for name, tensor in self._state().items()}

    def restore(self, place: int, checkpoint: Arrays) -> None:
        """Gives a member the state that `checkpoint` returned."""
        for name, tensor in self._state().items():
            tensor[place] = torch.tensor(checkpoint[name])

    def _state(self) -> Tensors:
        """Returns the live tensors that a checkpoint holds: the weights, the optimiser's state and any best weights."""
        groups = {"weights": self.weights.changing, "optimizer": self.optimizer.state}
        if self.reported is not self.weights:
            groups["best"] = self.reported.changing
        return {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}

    def _compute_gradient(self, *inputs: Tensor) -> Tensor:
        """Writes a batch's clipped gradient into the optimiser, and returns its metrics."""
        *samples, uniform, normal = inputs
        samples = [self._without_axis(sample) for sample in samples]
        metrics, *gradients = self._steps.gradients(
            StepInputs(self._trained, self._buffers, self._frozen, samples, *self._clock, (uniform, normal))
        )
        for place, gradient in zip(self._gradients, gradients, strict=True):
            place.copy_(gradient)
        self.optimizer.clip()
        return self._with_axis(metrics)

    def _compute_logits(self, x: Tensor) -> Tensor:
        tensors = self._trained | self._buffers | self._frozen
        return self._with_axis(self._steps.model.logits(tensors, self._without_axis(x)))

    def _call(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Calls the function, through its CUDA graph where there is one.

        If recording fails, it adds a notice for the user and stops using graphs.
        """
        if self._recorder is None:
            return function(*inputs)
        output = self._recorder.call(function, *inputs)
        if failure := self._recorder.failure:
            self._steps.notices.append(f"{self._steps.name} trains without CUDA graphs, which is slower: {failure}.")
            self._recorder = None
        return output

    def _for_model(self, tensors: Tensors) -> Tensors:
        """Applies `_without_axis` to each tensor."""
        return {name: self._without_axis(tensor) for name, tensor in tensors.items()}

    def _without_axis(self, tensor: Tensor) -> Tensor:
        """Drops the axis of members where the model is not stacked."""
        return tensor if self._steps.options.stacked else tensor[0]

    def _with_axis(self, tensor: Tensor) -> Tensor:
        """Adds the axis of members back where the model is not stacked."""
        return tensor if self._steps.options.stacked else tensor[None]

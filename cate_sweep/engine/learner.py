"""The models of one stack with their optimiser: taking a step, and predicting."""

from collections.abc import Callable, Sequence

from torch import Tensor

from cate_sweep.engine.functional import Tensors
from cate_sweep.engine.graphs import GraphRecorder
from cate_sweep.engine.model import Stage
from cate_sweep.engine.optimizer import StackOptimizer
from cate_sweep.engine.rng import RandomPools
from cate_sweep.engine.steps import StepInputs, Steps
from cate_sweep.engine.weights import Weights


class Learner:
    """Trains the weights of a stack. Every tensor that goes in or comes out has a first axis of members."""

    def __init__(self, weights: Weights, stages: Sequence[Stage], steps: Steps, n_steps: int) -> None:
        self.weights = weights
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

    def logits(self, x: Tensor) -> Tensor:
        """Returns the class scores of the current weights, at the precision of training."""
        return self._call(self._compute_logits, x)

    def probabilities(self, weights: Weights, x: Tensor) -> Tensor:
        """Returns the class probabilities that these weights give, at full precision."""
        tensors = self._for_model(weights.by_name())
        logits = self._steps.model.logits(tensors, self._without_axis(x), full_precision=True)
        return self._with_axis(logits).softmax(-1)

    def features(self, weights: Weights, x: Tensor) -> Tensor:
        """Returns the features that these weights give, at full precision."""
        return self._with_axis(self._steps.model.features(self._for_model(weights.by_name()), self._without_axis(x)))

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
        """Calls the function, through its CUDA graph where there is one."""
        if self._recorder is None:
            return function(*inputs)
        output = self._recorder.call(function, *inputs)
        if failure := self._recorder.failure:
            self._steps.notices.append(f"{self._steps.name} trains without CUDA graphs, which is slower: {failure}.")
            self._recorder = None
        return output

    def _for_model(self, tensors: Tensors) -> Tensors:
        return {name: self._without_axis(tensor) for name, tensor in tensors.items()}

    def _without_axis(self, tensor: Tensor) -> Tensor:
        """Drops the axis of members where the model is not stacked."""
        return tensor if self._steps.options.stacked else tensor[0]

    def _with_axis(self, tensor: Tensor) -> Tensor:
        return tensor if self._steps.options.stacked else tensor[None]

"""What all stacks of a pack share: the facts about their network's step, and its compiled form."""

import math
from collections.abc import Hashable, Sequence
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

from cate_sweep.engine.compiler import CompileError, TensorFunction, compile_function
from cate_sweep.engine.functional import FunctionalModel, Tensors, tensors_of
from cate_sweep.engine.model import Batch, Model, Shape
from cate_sweep.engine.pack import Options
from cate_sweep.engine.rng import CountingRng, PresampledRng, RandomPools
from cate_sweep.engine.stage import Stage
from cate_sweep.engine.torch_private import times_changed
from cate_sweep.engine.tracing import muted

_CACHED_VALUES = 2**17  # This many input values, with their activations, fit in a CPU's cache.
_MOST_ROWS = 512  # Evaluating more samples at once saves no time, however small they are.


class StepInputs(NamedTuple):
    """The tensors that a step reads."""

    trained: Tensors
    buffers: Tensors
    frozen: Tensors
    samples: Sequence[Tensor]  # x and y, and the companion's samples if the stage has one
    step: Tensor  # the number of steps taken so far
    n_steps: Tensor
    pools: RandomPools

    def batch(self) -> Batch:
        """Returns the `Batch` that the model's loss is given."""
        x, y, *other = self.samples
        return Batch(x, y, other[0] if other else x, self.step, self.step / self.n_steps)


def evaluation_rows(stage: Stage, shape: Shape, device: str) -> int:
    """Returns how many samples are evaluated at once. Without gradients, a GPU's step has room for two batches."""
    batches = 1 if device == "cpu" else 2
    return max(batches * stage.batch_rows(shape), min(_CACHED_VALUES // math.prod(shape.sample), _MOST_ROWS))


def made_up_batch(stage: Stage, shape: Shape, rows_per_domain: int, dtype: torch.dtype = torch.float32) -> Batch:
    """Returns a batch of noise for a stack of one."""
    rows = rows_per_domain * (shape.n_domains if stage.by_domain else 1)
    x = torch.randn(1, rows, *shape.sample, generator=torch.Generator().manual_seed(0), dtype=dtype)
    y = torch.arange(rows)[None] % max(shape.n_classes, 1)
    return Batch(x, y, x.flip(1), x.new_zeros(1), x.new_zeros(1))


class Steps:
    """Computes the gradients of a network, with a compiled function where the options ask for one.

    One step on made-up samples first shows which metrics the network reports, how many random numbers it draws, which
    of its parameters are trained, and which never change.
    """

    def __init__(self, model: Model, stage: Stage, shape: Shape, options: Options) -> None:
        self.options = options
        self.model = FunctionalModel(model, options.stacked, mixed=options.compute_dtype == "bfloat16")
        self.records = options.recorded and model.cuda_graphs
        self.evaluation_rows = evaluation_rows(stage, shape, options.device)
        self.notices: list[str] = []  # what the user should know about how this network is trained
        self.name = type(model).__name__
        self.weight_names = list(model.state_dict())
        self._batch_rows = stage.batch_rows(shape)
        self._compiled: dict[Hashable, TensorFunction | None] = {}

        copy = deepcopy(model).to(options.device)
        weights, others = tensors_of(copy)
        changes = {name: times_changed(parameter) for name, parameter in copy.named_parameters()}
        like = next(copy.parameters()).detach()
        x = like.new_zeros(self._batch_rows, *shape.sample)
        batch = Batch(x, like.new_zeros(len(x), dtype=torch.long), x.clone(), like.new_zeros(()), like.new_zeros(()))
        with muted():
            alone = FunctionalModel(copy, stacked=False, mixed=options.compute_dtype == "bfloat16")
            metrics, gradients = alone.gradients(weights, others, batch, rng := CountingRng(like))
        self.metrics, self.trained, self.draws = list(metrics), list(gradients), rng.counts
        self.frozen = {
            name
            for name, parameter in copy.named_parameters()
            if name not in gradients and times_changed(parameter) == changes[name]
        }

    @property
    def is_compiled(self) -> bool:
        return any(self._compiled.values())

    def gradients(self, inputs: StepInputs) -> list[Tensor]:
        """Returns a batch's metrics along the last axis of one tensor, followed by each trained weight's gradient."""
        # A shorter last batch runs uncompiled, since compiling each size would cost more than it saves.
        is_full = inputs.samples[1].shape[-1] == self._batch_rows
        if self.options.compiled and is_full and (compiled := self._compile(inputs)):
            return compiled(tree_leaves(inputs))
        return self._gradients(inputs)

    def _gradients(self, inputs: StepInputs) -> list[Tensor]:
        """Returns what `gradients` does, without compiling."""
        others = inputs.buffers | inputs.frozen
        metrics, gradients = self.model.gradients(inputs.trained, others, inputs.batch(), PresampledRng(inputs.pools))
        values = torch.stack([metrics[name].to(inputs.step.dtype) for name in self.metrics], -1)
        return [values, *(gradients[name] for name in inputs.trained)]

    def _compile(self, inputs: StepInputs) -> TensorFunction | None:
        """Returns the step compiled for these inputs' strides. If that fails, it adds a notice and returns None."""
        key = inputs.step.shape, *(tensor.stride() for tensor in (*inputs.samples, *inputs.frozen.values()))
        if key not in self._compiled:
            example = tree_map(_separate_copy, inputs._replace(frozen={}))._replace(frozen=inputs.frozen)
            leaves, structure = tree_flatten(example)
            try:
                with muted():
                    compiled = compile_function(lambda flat: self._gradients(tree_unflatten(flat, structure)), leaves)
            except CompileError as error:
                compiled = None
                self.notices.append(f"{self.name} trains uncompiled, which is slower: {error}.")
            self._compiled[key] = compiled
        return self._compiled[key]


def _separate_copy(tensor: Tensor) -> Tensor:
    """Returns a copy that keeps the strides of a view, which `clone` does not."""
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)

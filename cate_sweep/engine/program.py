"""A network's steps, made ready to run: how much they draw, what they report, and their compiled form."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from cate_sweep.engine.compiler import Compiled, compile_step
from cate_sweep.engine.model import Model, Shape, Stage
from cate_sweep.engine.pack import Options
from cate_sweep.engine.rng import CountingRng
from cate_sweep.engine.step import State, Steps, Tensors

_CHUNK_VALUES = 2**17  # a prediction's inputs, so that its activations stay in a CPU's cache

_compiled: dict[Hashable, Compiled | None] = {}


class Program:
    def __init__(self, model: Model, stage: Stage, shape: Shape, state: State, options: Options) -> None:
        self.steps = Steps(model, options.stacked, mixed=options.compute_dtype == "bfloat16")
        self.graphed = options.device == "cuda" and model.cuda_graphs
        self.chunk = max(stage.batch_rows(shape), _CHUNK_VALUES // math.prod(shape.sample))
        self.compiled = False
        self._stage, self._shape, self._options = stage, shape, options
        self._axis = state.step.ndim

        counter = CountingRng((state.step.new_empty(0),) * 2)
        with torch.no_grad():
            batch = state.batch(*self._example(state.step, stage.batch_rows(shape)))
            figures = self.steps.loss(state.weights | tree_map(torch.clone, state.buffers), batch, counter)
        self.figures, self.draws = list(figures), counter.counts

    def trainer(self, state: State) -> Callable[..., Tensor]:
        """`Steps.train` on this state."""
        samples = self._example(state.step, self._stage.batch_rows(self._shape))
        pools = tuple(state.step.new_full([count], 0.5) for count in self.draws)
        call, self.compiled = self._bind(self.steps.train, not self._stage.by_domain, state, samples, pools)
        return call

    def classifier(self, state: State) -> Callable[..., Tensor]:
        """`Steps.classes` on this state."""
        tensors: Tensors = state.weights | state.buffers
        return self._bind(self.steps.classes, True, tensors, self._example(state.step, self.chunk)[:1])[0]

    def _example(self, like: Tensor, rows: int) -> list[Tensor]:
        x = like.new_zeros(*like.shape, rows, *self._shape.sample)
        y = like.new_zeros(*like.shape, rows, dtype=torch.long)
        return [x, y, x.clone()] if self._stage.companion else [x, y]

    def _bind(
        self, function: Callable, sizes_vary: bool, held: Any, *example: Sequence[Tensor]
    ) -> tuple[Callable, bool]:
        """The function of the samples and pools alone, and whether it is compiled."""
        leaves, axis = tree_leaves(held), self._axis
        key = function.__name__, self._stage.network, self._shape, self._options, leaves[0].shape
        if self._options.compiled and key not in _compiled:
            _compiled[key] = compile_step(
                function, (tree_map(torch.clone, held), *example), axis if sizes_vary else None
            )
        compiled = _compiled.get(key)
        sizes = compiled.sizes | {example[0][0].shape[axis]} if compiled else set()

        def call(samples: Sequence[Tensor], *pools: Sequence[Tensor]) -> Tensor:
            if compiled and samples[0].shape[axis] in sizes:
                return compiled.call(*leaves, *samples, *(pool for group in pools for pool in group))[0]
            return function(held, samples, *pools)

        return call, compiled is not None

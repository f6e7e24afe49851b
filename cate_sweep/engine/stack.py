"""The models that one step trains: many along a first axis, or a single one without it."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from cate_sweep.engine.graphs import Graphed
from cate_sweep.engine.model import Model
from cate_sweep.engine.pack import Arrays, Data, Member, Options, Outcome, embedded_rows
from cate_sweep.engine.program import Program
from cate_sweep.engine.sampling import Rows, steps_per_epoch
from cate_sweep.engine.step import State, Tensors, tensors_of

_PLATEAU_THRESHOLD, _SMALLEST_LR_CHANGE = 1e-4, 1e-8  # ReduceLROnPlateau's


def first_state(pristine: Model, members: Sequence[Member], options: Options) -> State:
    states = [_first_state(pristine, member) for member in members]
    return tree_map(lambda *each: (torch.stack(each) if options.stacked else each[0]).to(options.device), *states)


def _first_state(pristine: Model, member: Member) -> State:
    stage, dtype = member.stage, next(pristine.parameters()).dtype
    model = stage.tune(deepcopy(pristine)).to(dtype)
    if member.inherited is not None:
        model.inherit({name: torch.tensor(weight) for name, weight in member.inherited.items()})
    weights, buffers = tensors_of(model)
    number = partial(torch.tensor, dtype=dtype)
    rates = {"lr": stage.lr, "weight_decay": stage.weight_decay, "clip_norm": stage.clip_norm}
    return State(
        weights,
        buffers,
        mean={name: torch.zeros_like(weight) for name, weight in weights.items()},
        variance={name: torch.zeros_like(weight) for name, weight in weights.items()},
        rates={name: number(rate) for name, rate in rates.items() if rate is not None},
        step=number(0),
        n_steps=number(stage.epochs * steps_per_epoch(stage, member.data.domains)),
    )


class Stack:
    def __init__(self, members: Sequence[Member], state: State, program: Program, options: Options) -> None:
        self._members, self._state, self._program, self._options = members, state, program, options
        stage, data, like = members[0].stage, members[0].data, state.step

        self._x, self._y = self._rows(lambda data: data.x), self._rows(lambda data: data.y, torch.long)
        self._other = self._rows(lambda data: data.other) if stage.companion else None
        self._test = self._rows(lambda data: data.test) if data.test is not None else None
        self._validation = None
        if data.validation:
            labels = self._rows(lambda data: data.validation and data.validation[1], torch.long)
            self._validation = self._rows(lambda data: data.validation and data.validation[0]), labels

        self._totals = like.new_zeros(*like.shape, len(program.figures))
        self._seen = 0
        self._patience = self._each([_or_never(member.stage.plateau_patience) for member in members])
        self._factor = self._each([member.stage.plateau_factor for member in members])
        self._live = state.weights | state.buffers
        self._best = tree_map(torch.clone, self._live) if data.keep_best else self._live
        self._marks = {name: torch.zeros_like(like) for name in ("epochs", "stale_epochs", "best_epoch")}
        self._marks |= {"lowest_loss": torch.full_like(like, math.inf), "best_score": torch.full_like(like, -1)}
        figures = [*program.figures, "lr", *(["validation_accuracy"] if data.validation else [])]
        self._history = {name: like.new_full((*like.shape, stage.epochs), math.nan) for name in figures}
        n_test = 0 if data.test is None else len(data.test)
        self._predictions = like.new_zeros((*like.shape, stage.epochs, n_test), dtype=torch.int16)

        self._train = program.trainer(state)
        self._classify = program.classifier(state) if self._test or self._validation else None
        self._graphed = Graphed(self._step) if program.graphed else None
        self.epochs = self._restore()  # how many are done
        self.alive = True

    def step(self, rows: Tensor, other_rows: Tensor, uniform: Tensor, normal: Tensor) -> None:
        (self._graphed or self._step)(rows, other_rows, uniform, normal)
        self._seen += len(rows)

    def _step(self, rows: Tensor, other_rows: Tensor, uniform: Tensor, normal: Tensor) -> None:
        samples = [self._x[rows], self._y[rows], *([self._other[other_rows]] if self._other else [])]
        self._totals.add_(self._train(samples, (uniform, normal)), alpha=len(rows))

    def end_epoch(self) -> None:
        figures = dict(zip(self._program.figures, (self._totals / self._seen).unbind(-1), strict=True))
        figures["lr"] = self._state.rates["lr"]
        if self._validation:
            x, y = self._validation
            right = self._classes(x) == y[torch.cat(y.chunks(self._program.chunk))]
            figures["validation_accuracy"] = right.to(self._totals.dtype).mean(-1)
        if self._test:
            self._predictions[..., self.epochs, :] = self._classes(self._test)
        for name, figure in figures.items():
            self._history[name][..., self.epochs] = figure
        self.epochs += 1
        self._marks["epochs"].add_(1)
        self._keep_best(figures)
        self._shrink_lr_on_plateau(figures["loss"])
        self._totals.zero_()
        self._seen = 0
        self.alive = bool(figures["loss"].isfinite().any())

    def checkpoints(self) -> Iterator[Arrays]:
        """Each member's, between two epochs."""
        for place in range(len(self._members)):
            yield {name: array.copy() for name, array in self._arrays(self._everything(), place).items()}

    def outcomes(self, names: Sequence[str]) -> Iterator[Outcome]:
        """Each member's, with the named weights."""
        tested = self._tested(self._test, any(member.embed for member in self._members)) if self._test else {}
        weights = {name: self._best[name] for name in names if name in self._best}
        for place in range(len(self._members)):
            history = self._arrays(self._history, place)
            length = 1 + int(np.isfinite(history["loss"][:-1]).cumprod().sum())
            yield Outcome(
                self._arrays(weights, place),
                {name: values[:length] for name, values in history.items()},
                int(self._arrays(self._marks, place)["best_epoch"]),
                self._program.compiled,
                **self._arrays(tested, place),
            )

    def _classes(self, x: Rows) -> Tensor:
        assert self._classify
        return torch.cat([self._classify([x[rows]]) for rows in x.chunks(self._program.chunk)], -1)

    def _tested(self, x: Rows, embed: bool) -> Tensors:
        steps, size = self._program.steps, self._program.chunk
        logits = torch.cat([steps.logits(self._best, x[rows]) for rows in x.chunks(size)], -2)
        tested = {"probabilities": logits.softmax(-1), "predictions": self._predictions}
        if embed:
            chunks = torch.as_tensor(embedded_rows(logits.shape[-2]), device=logits.device).split(size)
            tested["embeddings"] = torch.cat([steps.features(self._best, x[rows]) for rows in chunks], -2)
        return tested

    def _keep_best(self, figures: Tensors) -> None:
        if self._best is self._live:
            self._marks["best_epoch"].fill_(self.epochs)
            return
        better = figures["validation_accuracy"] > self._marks["best_score"]  # the first best wins
        self._marks["best_score"].clamp_(min=figures["validation_accuracy"])
        self._marks["best_epoch"].masked_fill_(better, self.epochs)
        if better.any():
            for name, best in self._best.items():
                torch.where(
                    better.view(better.shape + (1,) * (best.ndim - better.ndim)), self._live[name], best, out=best
                )

    def _shrink_lr_on_plateau(self, loss: Tensor) -> None:
        lowest, stale, lr = self._marks["lowest_loss"], self._marks["stale_epochs"], self._state.rates["lr"]
        better = loss < lowest * (1 - _PLATEAU_THRESHOLD)
        lowest.copy_(torch.where(better, loss, lowest))
        due = stale.add_(1).masked_fill_(better, 0) > self._patience
        stale.masked_fill_(due, 0)
        lr.copy_(torch.where(due & (lr - lr * self._factor > _SMALLEST_LR_CHANGE), lr * self._factor, lr))

    def _everything(self) -> Tensors:
        state = self._state
        groups = {"live": self._live, "mean": state.mean, "variance": state.variance, "rates": state.rates}
        groups |= {
            "marks": self._marks,
            "history": self._history,
            "best": {} if self._best is self._live else self._best,
        }
        named = {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}
        return named | {"step": state.step, "predictions": self._predictions}

    def _restore(self) -> int:
        for place, member in enumerate(self._members):
            if member.checkpoint:
                for name, tensor in self._everything().items():
                    self._of(tensor, place).copy_(torch.tensor(member.checkpoint[name]))
        return epochs_done(self._members[0])

    def _of(self, tensor: Tensor, place: int) -> Tensor:
        return tensor[place] if self._options.stacked else tensor

    def _arrays(self, tensors: Tensors, place: int) -> Arrays:
        return {name: self._of(tensor, place).numpy(force=True) for name, tensor in tensors.items()}

    def _each(self, values: Sequence[float]) -> Tensor:
        return self._state.step.new_tensor(values).view_as(self._state.step)

    def _rows(self, pick: Callable[[Data], np.ndarray | None], dtype: torch.dtype | None = None) -> Rows:
        arrays = [array for member in self._members if (array := pick(member.data)) is not None]
        return Rows(arrays, self._options.stacked, self._options.device, dtype or self._state.step.dtype)


def epochs_done(member: Member) -> int:
    return int(member.checkpoint["marks/epochs"]) if member.checkpoint else 0


def _or_never(patience: int | None) -> float:
    return math.inf if patience is None else patience

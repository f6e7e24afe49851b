"""The plain step: the real module with `torch.optim`, for a model that the engine can neither stack nor compile."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor

from cate_sweep.engine.generators import seed_generators
from cate_sweep.engine.model import Batch, Model, Shape, step_metrics
from cate_sweep.engine.module_state import Snapshot, attributes, is_storable, load_arrays, to_array, to_arrays
from cate_sweep.engine.optimizer import SGD_DEFAULTS
from cate_sweep.engine.pack import Arrays, Member, Options
from cate_sweep.engine.rng import RandomPools
from cate_sweep.engine.stage import Stage
from cate_sweep.engine.steps import evaluation_rows, made_up_batch
from cate_sweep.engine.tracing import muted


class PlainSteps:
    """What all members of a pack share on the plain step. One step on made-up samples shows what the model needs."""

    is_compiled = False
    draws = (0, 0)  # the model draws for itself, from the global generators

    def __init__(self, stage: Stage, shape: Shape, seed: int, options: Options) -> None:
        self.options, self.seed = options, seed
        self.dtype = torch.float64 if options.compute_dtype == "float64" else torch.float32
        self.evaluation_rows = evaluation_rows(stage, shape, options.device)
        self.notices: list[str] = []
        self._mixed = options.compute_dtype == "bfloat16"
        try:
            self._try_out(stage, shape)
        except (RuntimeError, TypeError) as error:
            if not self._mixed:
                raise
            self._mixed = False
            self._try_out(stage, shape)
            cause = str(error).partition("\n")[0].rstrip(".")
            self.notices.append(f"{stage.model.__name__} trains in float32, since it fails in bfloat16: {cause}.")

    def build(self, stage: Stage, shape: Shape, labels: np.ndarray | None = None) -> Model:
        """Returns a new model. It is never a copy, whose hooks and closures would still point to the original."""
        model = stage.set_knobs(stage.build(shape, self.seed), labels)
        return (model.double() if self.dtype == torch.float64 else model.float()).to(self.options.device)

    @contextmanager
    def modes(self, full_precision: bool = False) -> Iterator[None]:
        """Sets the precision and the device under which the model's code runs."""
        device = self.options.device
        with ExitStack() as modes:
            if device != "cpu":
                modes.enter_context(torch.device(device))  # so that a model's `torch.arange` lands on that device too
            if self._mixed and not full_precision:
                modes.enter_context(torch.autocast(device, torch.bfloat16))
            yield

    def _try_out(self, stage: Stage, shape: Shape) -> None:
        """Runs a forward and a backward pass on made-up samples, and sets `metrics` and `is_fused` from them."""
        batch = Batch(*(part[0].to(self.options.device) for part in made_up_batch(stage, shape, 2, self.dtype)))
        with muted():
            model = self.build(stage, shape).train()
            with self.modes():
                metrics = step_metrics(model, batch)
            metrics["loss"].backward()
        self.metrics = list(metrics)
        # The fused optimiser reads each weight's memory in a row, and has no complex numbers.
        self.is_fused = all(weight.is_floating_point() and weight.is_contiguous() for weight in model.parameters())


class PlainLearner:
    """Trains one model as a hand-written loop would. It stands in for a `Learner` with one member.

    The global generators are seeded before each step, so its draws depend on neither the pack nor a resume.
    """

    def __init__(self, member: Member, steps: PlainSteps, n_steps: int) -> None:
        self._steps, self._stage, self._n_steps = steps, member.stage, n_steps
        self._device = steps.options.device
        self._model = model = steps.build(member.stage, member.data.shape, member.data.y)
        if member.inherited is not None:
            model.inherit({name: torch.tensor(weight) for name, weight in member.inherited.items()})
        self._optimizer = _optimizer(model, member.stage, steps.is_fused)
        self.like = torch.zeros((), dtype=steps.dtype, device=self._device)
        self._first_seed = int(
            np.random.default_rng([steps.seed, zlib.crc32(member.stage.name.encode())]).integers(2**31)
        )
        self._steps_taken = 0
        self._keeps_best = member.keeps_earlier_weights
        self._best: Snapshot | None = None
        self._newest: Snapshot | None = None  # The state at the end of the latest epoch.
        self._unstorable = self._unstorable_attributes()
        known = [*model.modules(), *model.parameters(), *model.buffers()]
        self._first_unstorable = Snapshot(self._unstorable.values(), without=known)

    def start_epoch(self, rates: Sequence[float], steps_taken: int) -> None:
        """Sets the learning rate and the number of earlier steps, and puts the model into training mode."""
        self._optimizer.param_groups[0]["lr"] = rates[0]
        self._steps_taken, self._newest = steps_taken, None
        self._seed_generators(is_training=False)
        self._model.train()

    def step(self, samples: Sequence[Tensor], pools: RandomPools) -> Tensor:
        """Trains on one batch, and returns its metrics as (1, metrics)."""
        x, y, *other = (part[0] for part in samples)
        step = self.like + self._steps_taken
        self._seed_generators(is_training=True)
        with self._steps.modes():
            metrics = step_metrics(self._model, Batch(x, y, other[0] if other else x, step, step / self._n_steps))
        metrics["loss"].backward()
        if self._stage.clip_norm is not None:
            torch.nn.utils.clip_grad_norm_(self._model.parameters(), self._stage.clip_norm)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._steps_taken += 1
        return torch.stack([metrics[name].detach().to(self.like) for name in self._steps.metrics])[None]

    @contextmanager
    def evaluating(self, reported: bool = False) -> Iterator[None]:
        """Puts the model, as it is or as it was at the reported epoch, into evaluation mode.

        All that the model changes in itself meanwhile is undone, so no test or validation sample reaches training.
        """
        self._newest = self._newest or Snapshot([self._model])
        if reported and self._best:
            self._best.restore()
        self._seed_generators(is_training=False)
        self._model.eval()
        with torch.no_grad():
            yield
        self._newest.restore()

    def logits(self, x: Tensor) -> Tensor:
        """Returns the class scores, at the precision of training."""
        with self._steps.modes():
            return self._model(x[0]).to(self.like)[None]

    def probabilities(self, x: Tensor) -> Tensor:
        """Returns the class probabilities, at full precision."""
        with self._steps.modes(full_precision=True):
            return self._model(x[0]).to(self.like).softmax(-1)[None]

    def features(self, x: Tensor) -> Tensor:
        """Returns the features, at full precision."""
        with self._steps.modes(full_precision=True):
            return self._model.features(x[0]).flatten(1).to(self.like)[None]

    def keep(self, members: np.ndarray) -> None:
        """Saves the model's current state as the one to report, unless `members` is empty."""
        if self._keeps_best and len(members):
            self._best = self._newest or Snapshot([self._model])

    def reported_weights(self, place: int) -> Arrays:
        """Returns the model's `state_dict` at the reported epoch."""
        with self._at_best():
            tensors = self._model.state_dict().items()
            return {
                name: to_array(value) for name, value in tensors if isinstance(value, Tensor) and is_storable(value)
            }

    def checkpoint(self, place: int) -> Arrays | None:
        """Returns the state from which to resume, or None if the model has changed what arrays cannot hold."""
        first, now = self._unstorable, self._unstorable_attributes()
        if self._first_unstorable.is_outdated or any(first.get(name, first) is not now[name] for name in now):
            return None
        arrays = {f"model/{name}": array for name, array in to_arrays(self._model).items()}
        for index, state in self._optimizer.state_dict()["state"].items():
            arrays |= {f"optimizer/{index}/{name}": to_array(tensor) for name, tensor in state.items()}
        if self._best:
            with self._at_best():
                arrays |= {f"best/{name}": array for name, array in to_arrays(self._model).items()}
        return arrays

    def restore(self, place: int, checkpoint: Arrays) -> None:
        """Loads the model's, the optimiser's and the best epoch's state from what `checkpoint` returned."""
        if best := _group(checkpoint, "best/"):
            load_arrays(self._model, best, self._device)
            self._best = Snapshot([self._model])
        load_arrays(self._model, _group(checkpoint, "model/"), self._device)
        states: dict[int, dict[str, Tensor]] = {}
        for key, array in _group(checkpoint, "optimizer/").items():
            index, name = key.split("/")
            states.setdefault(int(index), {})[name] = torch.tensor(array)
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": states})

    @contextmanager
    def _at_best(self) -> Iterator[None]:
        """Gives the model its best epoch's state, if one was kept, for the length of the block."""
        now = Snapshot([self._model])
        (self._best or now).restore()
        yield
        now.restore()

    def _seed_generators(self, is_training: bool) -> None:
        """Seeds the global generators from the number of steps taken, differently for training and evaluation."""
        seed_generators(self._first_seed + 2 * self._steps_taken + is_training, self._device)

    def _unstorable_attributes(self) -> dict[str, object]:
        """Returns the model's attributes that a checkpoint cannot hold: all but dense tensors and numbers."""
        return {name: value for name, value in attributes(self._model).items() if not is_storable(value)}


def _optimizer(model: Model, stage: Stage, is_fused: bool) -> torch.optim.Optimizer:
    if stage.optimizer == "sgd":
        return torch.optim.SGD(model.parameters(), stage.lr, weight_decay=stage.weight_decay, **SGD_DEFAULTS)
    kind = torch.optim.AdamW if stage.optimizer == "adamw" else torch.optim.Adam
    return kind(model.parameters(), stage.lr, weight_decay=stage.weight_decay, fused=is_fused or None)


def _group(arrays: Arrays, prefix: str) -> Arrays:
    """Returns the arrays whose names start with `prefix`, with that prefix removed."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

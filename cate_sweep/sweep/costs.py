"""What trainings will cost, from one rehearsal of each network."""

import math
from collections.abc import Hashable

from cate_sweep.engine.rehearsal import Cost, Unfit, rehearse
from cate_sweep.errors import InputError
from cate_sweep.methods import place_of
from cate_sweep.sweep.trials import Training

_SET_UP_SECONDS = 0.01
_COMPILING_SAVES = 0.5  # of a step's time on a CPU


class Costs:
    def __init__(self) -> None:
        self._rehearsed: dict[Hashable, Cost] = {}

    def of(self, training: Training) -> Cost:
        key = (
            training.stage.network,
            training.shape,
            training.is_last,
            training.parent and training.parent.stage.network,
        )
        if key not in self._rehearsed:
            self._rehearsed[key] = _rehearse(training)
        return self._rehearsed[key]

    def seconds(self, training: Training) -> float:
        return _SET_UP_SECONDS + training.steps * self.of(training).seconds

    def repays_compiling(self, training: Training, steps: int) -> bool:
        """Only about half of its time is charged, since later sweeps find it in the cache."""
        cost = self.of(training)
        return _COMPILING_SAVES * steps * cost.seconds > 5 + 0.05 * cost.calls

    def held_bytes(self, training: Training) -> float:
        """While it is in a pack: weights, their best copy, Adam's moments, and its own data."""
        samples = sum(training.split.sizes) if training.stage.data == "train" else 0
        return 4 * (4 * self.of(training).weights + samples * math.prod(training.shape.sample))

    def step_bytes(self, training: Training) -> float:
        """On top of that, during its step."""
        cost = self.of(training)
        return 4 * (6 * cost.weights + 1.5 * cost.activations)


def _rehearse(training: Training) -> Cost:
    try:
        parent = training.parent.stage.build(training.parent.shape, seed=0).float() if training.parent else None
        return rehearse(training.stage, training.shape, training.is_last, parent)
    except Exception as error:
        name = training.method_name
        place = place_of(error, name.rpartition(":")[0]) or f"{name}: "
        if isinstance(error, Unfit | InputError):
            raise InputError(f"{place}{error}") from error
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise InputError(f"{place}{cause} (on samples of shape {training.shape.sample}). Correct the model.") from error

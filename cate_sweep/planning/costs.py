"""What trainings will cost, from one rehearsal of each network."""

import math
from collections.abc import Hashable

from cate_sweep.engine.probe import Cost, UnsupportedModelError, probe
from cate_sweep.errors import InputError
from cate_sweep.methods import place_of
from cate_sweep.planning.trials import StageRun

_SET_UP_SECONDS = 0.01
_COMPILING_SAVES = 0.5  # of a step's time on a CPU


class Costs:
    def __init__(self) -> None:
        self._probed: dict[Hashable, Cost] = {}

    def of(self, stage_run: StageRun) -> Cost:
        key = (
            stage_run.stage.network,
            stage_run.shape,
            stage_run.is_last,
            stage_run.parent and stage_run.parent.stage.network,
        )
        if key not in self._probed:
            self._probed[key] = _probe(stage_run)
        return self._probed[key]

    def seconds(self, stage_run: StageRun) -> float:
        return _SET_UP_SECONDS + stage_run.steps * self.of(stage_run).seconds

    def repays_compiling(self, stage_run: StageRun, steps: int) -> bool:
        """Only about half of its time is charged, since later sweeps find it in the cache."""
        cost = self.of(stage_run)
        return _COMPILING_SAVES * steps * cost.seconds > 5 + 0.05 * cost.calls

    def held_bytes(self, stage_run: StageRun) -> float:
        """While it is in a pack: weights, their best copy, Adam's moments, and its own data."""
        samples = sum(stage_run.split.sizes) if stage_run.stage.data == "train" else 0
        return 4 * (4 * self.of(stage_run).weights + samples * math.prod(stage_run.shape.sample))

    def step_bytes(self, stage_run: StageRun) -> float:
        """On top of that, during its step."""
        cost = self.of(stage_run)
        return 4 * (6 * cost.weights + 1.5 * cost.activations)


def _probe(stage_run: StageRun) -> Cost:
    try:
        parent = stage_run.parent.stage.build(stage_run.parent.shape, seed=0).float() if stage_run.parent else None
        return probe(stage_run.stage, stage_run.shape, stage_run.is_last, parent)
    except Exception as error:
        name = stage_run.method_name
        place = place_of(error, name.rpartition(":")[0]) or f"{name}: "
        if isinstance(error, UnsupportedModelError | InputError):
            raise InputError(f"{place}{error}") from error
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise InputError(
            f"{place}{cause} (on samples of shape {stage_run.shape.sample}). Correct the model."
        ) from error

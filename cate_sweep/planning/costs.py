"""The time and memory that stage runs will take, from one probe of each network."""

import logging
import math
from collections.abc import Hashable

from cate_sweep.engine.cost import Cost
from cate_sweep.engine.probe import UnsupportedModelError, probe
from cate_sweep.errors import InputError
from cate_sweep.estimators import Estimator, is_estimator
from cate_sweep.methods import BUILT_IN, place_of
from cate_sweep.methods.module import ModuleModel
from cate_sweep.planning.trials import StageRun

log = logging.getLogger(__name__)

_SET_UP_SECONDS = 0.01
_FIT_SECONDS = 5e-8  # Fitting an estimator takes about this long for each value in its training samples.
# Compiling saves about this share of a step's time on a CPU.
_SAVED_BY_COMPILING = {"bfloat16": 0.5, "float32": 0.3, "float64": 0.3}
# Compiling adds this share to the time of FFTs, since compiled code copies complex numbers and cannot fuse them.
_LOST_BY_COMPILING = 0.6


class Costs:
    """Estimates for the packer. Asking about a stage run also checks that its model can be trained."""

    def __init__(self) -> None:
        self._probed: dict[Hashable, Cost] = {}
        self._announced: set[str] = set()

    def of(self, stage_run: StageRun) -> Cost:
        """Returns the cost of one step. Raises `InputError` if the model cannot be trained."""
        parent = stage_run.parent and stage_run.parent.stage.network
        key = stage_run.stage.network, stage_run.shape, stage_run.is_last, parent
        if key not in self._probed:
            self._probed[key] = _probe(stage_run)
            if not stage_run.split.calibration:  # Calibration reuses a model that was already announced.
                self._announce(stage_run.stage.model, self._probed[key])
        return self._probed[key]

    def seconds(self, stage_run: StageRun) -> float:
        """Returns roughly how long it trains on one core, neither stacked nor compiled."""
        if is_estimator(stage_run.stage):
            return _SET_UP_SECONDS + _FIT_SECONDS * stage_run.split.sizes[0] * math.prod(stage_run.shape.sample)
        return _SET_UP_SECONDS + stage_run.steps * self.of(stage_run).seconds

    def repays_compiling(self, stage_run: StageRun, steps: int) -> bool:
        """Returns whether so many steps of its network save more time on a CPU than compiling takes."""
        if sum(stage_run.domains) < stage_run.stage.batch_size and not stage_run.stage.by_domain:
            return False  # only full batches are compiled
        cost = self.of(stage_run)
        compiling = 5 + 0.02 * cost.calls  # about half of the real time, since later sweeps find it in the cache
        saved = _SAVED_BY_COMPILING[stage_run.compute_dtype] * (cost.seconds - cost.fft_seconds)
        return steps * (saved - _LOST_BY_COMPILING * cost.fft_seconds) > compiling

    def state_bytes(self, stage_run: StageRun) -> float:
        """Returns the memory of one member's weights and optimiser, for as long as its pack lasts."""
        cost = self.of(stage_run)
        own_frozen = cost.frozen if stage_run.parent else 0  # members share those that no earlier stage has trained
        return _bytes_per_number(stage_run) * (cost.state + own_frozen)

    def data_bytes(self, stage_run: StageRun) -> float:
        """Returns the memory of the samples that one member does not share with the rest of its pack."""
        split = stage_run.split
        samples = sum(map(split.view.held, split.sizes)) if stage_run.stage.data == "train" else 0
        return _bytes_per_number(stage_run) * samples * math.prod(stage_run.shape.sample)

    def source_bytes(self, stage_run: StageRun) -> float:
        """Returns the memory of the source corpus, which a pack holds once."""
        samples = stage_run.source.view.held(len(stage_run.source)) if stage_run.source else 0
        return _bytes_per_number(stage_run) * samples * math.prod(stage_run.shape.sample)

    def step_bytes(self, stage_run: StageRun) -> float:
        """Returns the memory that one member needs during its step, beyond its state and its data."""
        return _bytes_per_number(stage_run) * self.of(stage_run).working

    def _announce(self, model: type, cost: Cost) -> None:
        """Logs once whether a user's model can be stacked and compiled and, if not, why."""
        if cost.plain_because:
            text = f"{model.__name__} takes the plain step, neither stacked nor compiled, since {cost.plain_because}."
        elif issubclass(model, ModuleModel):
            text = f"{model.__name__} passed the stacking check, so it is stacked or compiled where that is faster."
        else:
            return
        if text not in self._announced:
            self._announced.add(text)
            log.info("%s", text)


def _bytes_per_number(stage_run: StageRun) -> int:
    return 8 if stage_run.compute_dtype == "float64" else 4


def _probe(stage_run: StageRun) -> Cost:
    """Returns the cost of a stage run's step. Any error becomes an `InputError` with its place in the user's file."""
    try:
        if issubclass(model := stage_run.stage.model, Estimator):
            model(stage_run.shape, **stage_run.stage.settings).check()
            return Cost(weights=0, frozen=0, buffers=0, calls=0, products=0, allocated=0, peak=0)  # it has no steps
        parent = stage_run.parent.stage.build(stage_run.parent.shape, seed=0).float() if stage_run.parent else None
        return probe(stage_run.stage, stage_run.shape, stage_run.is_last, parent, stage_run.method_name in BUILT_IN)
    except Exception as error:
        name = stage_run.method_name
        place = place_of(error, name.rpartition(":")[0]) or f"{name}: "
        if isinstance(error, UnsupportedModelError | InputError):
            raise InputError(f"{place}{error}") from error
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise InputError(
            f"{place}{cause} (on samples of shape {stage_run.shape.sample}). Correct the model."
        ) from error

"""Which trainings go together, and on how much of a device."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from cate_sweep.engine.pack import Options
from cate_sweep.execution.hardware import Capacity, Device
from cate_sweep.planning.costs import Costs
from cate_sweep.planning.trials import StageRun
from cate_sweep.planning.workload import Workload

_PROCESS_BYTES = 2**29  # a worker with PyTorch loaded
_CPU_PACK_BYTES, _CPU_STACK_BYTES = 2**29, 2**26
_MOST_THREADS = 8  # unless memory forces fewer packs: small products gain nothing from more
_PACKS_PER_GPU = 4
_MOST_MEMBERS = 256
_SHORTEST, _LONGEST = 1.0, 20.0  # seconds a pack: Tune's overhead against the work that a crash loses
_SHARING = 8  # a CPU pack of this many shares its draws well, however long it takes
_CHECKPOINT_SECONDS, _CHECKPOINT_BYTES_PER_SECOND = 30, 2**21


@dataclass(eq=False)
class Pack:
    stage_runs: list[StageRun]
    options: Options
    threads: int
    gpus: float
    checkpoint_seconds: float
    attempts: int = 0


class Packer:
    def __init__(self, workload: Workload, costs: Costs, device: Device, capacity: Capacity, size: int | None) -> None:
        self._workload, self._costs, self._device, self._capacity, self._size = workload, costs, device, capacity, size
        self.slots = capacity.devices * (_PACKS_PER_GPU if device == "cuda" else capacity.cores)

    def cut(self, stage_runs: Iterable[StageRun]) -> Iterator[Pack]:
        groups = defaultdict(list)
        for stage_run in stage_runs:
            groups[_likeness(stage_run)].append(stage_run)
        seconds = {key: len(group) * self._costs.seconds(group[0]) for key, group in groups.items()}
        fair = sum(seconds.values()) / (self._capacity.devices if self._device == "cuda" else self.slots)
        for key, group in groups.items():
            count = math.ceil(len(group) / (self._size or self._largest(group[0])))
            if not self._size:  # more and smaller packs, where devices would idle
                count = min(max(count, round(seconds[key] / max(fair, _SHORTEST))), len(group))
            for place in range(count):
                yield self.pack(group[place * len(group) // count : (place + 1) * len(group) // count])

    def pack(self, stage_runs: list[StageRun]) -> Pack:
        first, options = stage_runs[0], self._options(stage_runs[0])
        state = 12 * self._costs.of(first).weights * len(stage_runs)
        interval = max(_CHECKPOINT_SECONDS, state / _CHECKPOINT_BYTES_PER_SECOND)
        if self._device == "cuda":
            return Pack(stage_runs, options, 1, self._gpu_share(first), interval)
        return Pack(stage_runs, options, self._threads(first), 0, interval)

    def _largest(self, stage_run: StageRun) -> int:
        costs = self._costs
        if self._device == "cuda":
            fit = 0.6 * self._capacity.memory * self._gpu_share(stage_run) / self._bytes(stage_run)
        else:
            fit = min(_CPU_PACK_BYTES / costs.held_bytes(stage_run), max(_SHARING, _LONGEST / costs.seconds(stage_run)))
        return max(1, min(int(fit), _MOST_MEMBERS))

    def _bytes(self, stage_run: StageRun) -> float:
        return self._costs.held_bytes(stage_run) + self._costs.step_bytes(stage_run)

    def _gpu_share(self, stage_run: StageRun) -> float:
        return 1 / _PACKS_PER_GPU if self._bytes(stage_run) < 0.1 * self._capacity.memory / _PACKS_PER_GPU else 1

    def _threads(self, stage_run: StageRun) -> int:
        """More than one only where the plan has too few such trainings for all cores, or memory holds too few."""
        cores, memory = self._capacity.cores, self._capacity.memory
        spare = self.slots // max(self._workload.runs_like(stage_run), 1)
        worthwhile = self._costs.seconds(stage_run) > _LONGEST  # a worker of another size takes seconds to start
        fit = memory // (_PROCESS_BYTES + _CPU_PACK_BYTES + self._bytes(stage_run))
        return min(cores, max(1, min(spare, _MOST_THREADS) * worthwhile, math.ceil(cores / max(fit, 1))))

    def _options(self, stage_run: StageRun) -> Options:
        """From the whole plan, never from the pack, so that packing and resuming change no rounding."""
        workload, dtype = self._workload, stage_run.compute_dtype
        if self._device == "cuda":
            return Options("cuda", dtype, stacked=self._largest(stage_run) > 1, compiled=bool(workload.compile))
        compiled = workload.compile
        if compiled is None:
            compiled = self._costs.repays_compiling(stage_run, workload.steps_like(stage_run))
        # A CPU gains from stacking only where Python, not arithmetic, takes the time.
        width = int(_CPU_STACK_BYTES / self._costs.step_bytes(stage_run))
        stacked = not compiled and width >= _SHARING and workload.runs_like(stage_run) >= _SHARING
        return Options("cpu", dtype, stacked, compiled, width if stacked else 1)


def _likeness(stage_run: StageRun) -> Hashable:
    """All that the members of a pack must share."""
    stage, split = stage_run.stage, stage_run.split
    others = stage.companion and (len(split.source or ()), split.sizes[2])
    tested = stage_run.is_last and (split.sizes, split.keep_best)
    schedule = stage.name, stage.epochs, stage_run.seed, stage_run.compute_dtype
    return stage.network, stage_run.shape, stage_run.domains, others, tested, schedule

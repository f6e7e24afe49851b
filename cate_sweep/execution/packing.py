"""Deciding which stage runs train together, in which way, and on how much of a device."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

from cate_sweep.engine.pack import Options
from cate_sweep.estimators import is_estimator
from cate_sweep.execution.estimator_packing import group_estimators
from cate_sweep.execution.hardware import Capacity, Device
from cate_sweep.planning.costs import Costs
from cate_sweep.planning.trials import StageRun
from cate_sweep.planning.workload import Workload

_MOST_MEMBERS = 256
# A pack should take between these numbers of seconds. A shorter one wastes time on Tune's overhead, and a longer one
# loses more work in a crash.
_SHORTEST, _LONGEST = 1.0, 20.0
# A pack is checkpointed at most every 30 seconds, and less often if it would write more than 2 MiB a second.
_CHECKPOINT_SECONDS, _CHECKPOINT_BYTES_PER_SECOND = 30, 2**21

_CPU_PROCESS_BYTES = 2**29  # A worker takes this much memory once PyTorch is loaded.
# On a CPU, these limit the weights and data that a pack holds, and the memory of one stacked step.
_CPU_PACK_BYTES, _CPU_STACK_BYTES = 2**29, 2**27
# A pack gets more threads than this only if memory forces fewer packs, since small matrix products gain nothing.
_MOST_THREADS = 8
# A CPU pack may hold this many members however long it then takes, since they share the work of drawing random numbers.
_SHARING = 8
# A CPU stack this narrow is faster only where about half of a step's time is spent in Python.
_NARROWEST_STACK = 3

_GPU_PROCESS_BYTES = 3 * 2**29  # A worker takes this much host memory once CUDA's libraries are loaded.
# Packs are planned to fill this share of a GPU's memory, leaving room for CUDA itself and for fragmentation.
_GPU_USABLE = 0.6
_PACKS_PER_GPU = 4
_FEWEST_ON_SHARED_GPU = 4  # A pack takes a whole GPU if its share of one would hold fewer members than this.


@dataclass(eq=False)
class Pack:
    """Stage runs that one worker trains together, with the resources that they need."""

    stage_runs: list[StageRun]
    options: Options
    threads: int
    gpus: float
    checkpoint_seconds: float
    attempts: int = 0


class Packer:
    """Cuts stage runs into packs that fit the hardware.

    `size` fixes the most members of a pack. If `debugging`, every model runs as written, on ordinary tensors.
    """

    def __init__(
        self,
        workload: Workload,
        costs: Costs,
        device: Device,
        capacity: Capacity,
        size: int | None = None,
        debugging: bool = False,
    ) -> None:
        self._workload, self._costs, self._device, self._capacity = workload, costs, device, capacity
        self._size, self._debugging = size, debugging
        self.slots = capacity.devices * (_PACKS_PER_GPU if device == "cuda" else capacity.cores)  # packs at once

    def cut(self, stage_runs: Iterable[StageRun]) -> Iterator[Pack]:
        """Yields packs that hold each of the stage runs once."""
        groups, estimators = defaultdict(list), []
        for stage_run in stage_runs:
            if is_estimator(stage_run.stage):
                estimators.append(stage_run)
            else:
                groups[_pack_key(stage_run)].append(stage_run)
        yield from map(self.pack, group_estimators(estimators, self._costs, self.slots, self._size or _MOST_MEMBERS))
        seconds = {key: len(group) * self._costs.seconds(group[0]) for key, group in groups.items()}
        fair_share = sum(seconds.values()) / (self._capacity.devices if self._device == "cuda" else self.slots)
        for key, group in groups.items():
            count = math.ceil(len(group) / (self._size or self._most_members(group[0])))
            if not self._size:  # make more and smaller packs where devices would otherwise idle
                count = min(max(count, round(seconds[key] / max(fair_share, _SHORTEST))), len(group))
            for place in range(count):
                yield self.pack(group[place * len(group) // count : (place + 1) * len(group) // count])

    def pack(self, stage_runs: list[StageRun]) -> Pack:
        """Returns the pack of exactly these stage runs, which must be able to train together."""
        first = stage_runs[0]
        if is_estimator(first.stage):
            return Pack(stage_runs, Options("cpu", first.compute_dtype), threads=1, gpus=0, checkpoint_seconds=math.inf)
        cost = self._costs.of(first)
        checkpoint_bytes = (12 * cost.weights + 4 * cost.buffers) * len(stage_runs)
        interval = max(_CHECKPOINT_SECONDS, checkpoint_bytes / _CHECKPOINT_BYTES_PER_SECOND)
        if self._device == "cuda":
            pack = Pack(stage_runs, self._gpu_options(first), 1, self._gpu_share(first), interval)
        else:
            pack = Pack(stage_runs, self._cpu_options(first), self._threads(first), 0, interval)
        if cost.plain_because:
            pack.options = Options(self._device, first.compute_dtype, plain=True)
        elif self._debugging:
            pack.options = replace(pack.options, stacked=False, recorded=False, compiled=bool(self._workload.compile))
        return pack

    def _most_members(self, stage_run: StageRun) -> int:
        """Returns how many stage runs like this one may form a pack, given the memory and, on a CPU, the time."""
        if self._device == "cuda":
            fit = self._members_on_gpu(stage_run, self._gpu_share(stage_run))
        else:
            by_time = max(_SHARING, _LONGEST / self._costs.seconds(stage_run))
            fit = min(_CPU_PACK_BYTES / self._held_bytes(stage_run), by_time)
        return max(1, min(int(fit), _MOST_MEMBERS))

    def _held_bytes(self, stage_run: StageRun) -> float:
        """Returns the memory that one member holds between steps: its state and its own data."""
        return self._costs.state_bytes(stage_run) + self._costs.data_bytes(stage_run)

    def _members_on_gpu(self, stage_run: StageRun, share: float) -> float:
        """Returns how many members fit both in a share of a GPU's memory and in that share of its host's."""
        costs, capacity = self._costs, self._capacity
        on_gpu = _GPU_USABLE * share * capacity.memory - costs.source_bytes(stage_run)
        on_host = share * capacity.host_memory - _GPU_PROCESS_BYTES - costs.source_bytes(stage_run)
        # The host holds each member's data, and its state while that is checkpointed.
        return min(on_gpu / self._recorded_bytes(stage_run), on_host / self._held_bytes(stage_run))

    def _recorded_bytes(self, stage_run: StageRun) -> float:
        """Returns a member's memory on a GPU. A graph keeps one step's memory, and unrecorded steps take another."""
        return self._held_bytes(stage_run) + 2 * self._costs.step_bytes(stage_run)

    def _gpu_share(self, stage_run: StageRun) -> float:
        """Returns the share of a GPU that a pack reserves: a quarter, or all of it if too few members would fit."""
        quarter = 1 / _PACKS_PER_GPU
        return quarter if self._members_on_gpu(stage_run, quarter) >= _FEWEST_ON_SHARED_GPU else 1

    def _threads(self, stage_run: StageRun) -> int:
        """Returns a CPU pack's threads: 1, unless too few long stage runs, or too little memory, would idle cores."""
        costs, cores = self._costs, self._capacity.cores
        threads = 1
        if costs.seconds(stage_run) > _LONGEST:  # a worker of another size takes seconds to start
            threads = min(self.slots // max(self._workload.runs_like(stage_run), 1), _MOST_THREADS)
        member = self._held_bytes(stage_run) + costs.step_bytes(stage_run) + costs.source_bytes(stage_run)
        packs_in_memory = max(1, self._capacity.memory // (_CPU_PROCESS_BYTES + _CPU_PACK_BYTES + member))
        return min(cores, max(threads, math.ceil(cores / packs_in_memory)))

    # The options follow from the whole plan and never from the pack, so that packing and resuming change no rounding.

    def _gpu_options(self, stage_run: StageRun) -> Options:
        """Returns whether a GPU pack is stacked, compiled and recorded as CUDA graphs."""
        return Options(
            "cuda",
            stage_run.compute_dtype,
            stacked=self._most_members(stage_run) > 1,
            compiled=bool(self._workload.compile),
            recorded=self._recorded_bytes(stage_run) <= _GPU_USABLE * self._capacity.memory,
        )

    def _cpu_options(self, stage_run: StageRun) -> Options:
        """Returns whether a CPU pack is compiled or stacked, and how many members a stack holds."""
        compiled = self._workload.compile
        if compiled is None:
            compiled = self._costs.repays_compiling(stage_run, self._workload.steps_like(stage_run))
        # A CPU gains from stacking only where Python, not arithmetic, takes the time.
        width = int(_CPU_STACK_BYTES / (self._costs.state_bytes(stage_run) + self._costs.step_bytes(stage_run)))
        cost = self._costs.of(stage_run)
        least_width = _NARROWEST_STACK if cost.python_seconds > 0.45 * cost.seconds else _SHARING
        stacked = not compiled and width >= least_width and self._workload.runs_like(stage_run) >= _SHARING
        return Options("cpu", stage_run.compute_dtype, stacked, compiled, width if stacked else 1)


def _pack_key(stage_run: StageRun) -> Hashable:
    """Returns a key that is equal for stage runs that can train in one pack."""
    stage, split = stage_run.stage, stage_run.split
    others = stage.companion and (len(stage_run.source or ()), split.sizes[2])
    tested = stage_run.is_last and (split.sizes, split.keep_best)
    schedule = stage.name, stage.epochs, stage_run.seed, stage_run.compute_dtype
    return stage.network, stage_run.shape, stage_run.domains, others, tested, schedule

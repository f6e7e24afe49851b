"""The queue of stage runs that are left to train."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from cate_sweep.engine.pack import Arrays
from cate_sweep.execution.packing import Pack, Packer
from cate_sweep.planning.costs import Costs
from cate_sweep.planning.trials import StageRun
from cate_sweep.store.stages import Stages

ATTEMPTS = 3  # A single stage run is tried this often, since a failure may be its machine's fault.


class Queue:
    """Holds the stage runs that are left to train, and hands them out in packs once their parents are stored.

    Attributes:
        histories: The metrics by epoch of each finished stage run that others start from, by its id.
        seconds: The estimated time of all the stage runs that were ever added.
    """

    def __init__(self, stages: Stages, costs: Costs, packer: Packer) -> None:
        self._stages, self._costs, self._packer = stages, costs, packer
        self.histories: dict[str, Arrays] = {}
        self.seconds = 0.0
        self._open: set[str] = set()  # the ids of the stage runs that are waiting, ready or running
        self._waiting: defaultdict[str, list[StageRun]] = defaultdict(list)  # by their parent's id
        self._ready: list[StageRun] = []
        self._packs: list[tuple[bool, bool, float, int, Pack]] = []
        self._networks: set[tuple] = set()  # of the packs so far
        self._order = count()

    def add(self, stage_run: StageRun) -> None:
        """Queues a stage run, together with any of its ancestors whose weights are not stored yet."""
        if stage_run.id in self._open:
            return
        self._open.add(stage_run.id)
        self.seconds += self._costs.seconds(stage_run)
        unfinished = [ancestor for ancestor in stage_run.chain[:-1] if not self._is_stored(ancestor)]
        if not unfinished:
            self._ready.append(stage_run)
            return
        assert stage_run.parent
        self._waiting[stage_run.parent.id].append(stage_run)
        self.add(stage_run.parent)

    @property
    def has_packs(self) -> bool:
        """Whether `take` would return a pack now."""
        return bool(self._ready or self._packs)

    def take(self) -> Pack | None:
        """Packs the stage runs that have become ready, and returns the most urgent pack, or None if there is none."""
        if self._ready:
            self._push(self._packer.cut(self._ready))
            self._ready = []
        return heapq.heappop(self._packs)[-1] if self._packs else None

    def finish(self, stage_run: StageRun, history: Arrays) -> None:
        """Marks a stage run as done, which makes those that start from it ready."""
        self._open.remove(stage_run.id)
        if stage_run.has_dependents:
            self.histories[stage_run.id] = history
            self._ready += self._waiting.pop(stage_run.id, [])

    def fail(self, pack: Pack) -> list[StageRun]:
        """Queues a failed pack again, and returns the stage runs that are given up instead.

        A pack of several is halved, to isolate the one at fault. A single stage run gets `ATTEMPTS` tries, and is
        then given up together with all that would have started from it.
        """
        stage_runs = pack.stage_runs
        if half := len(stage_runs) // 2:
            self._push(map(self._packer.pack, (stage_runs[:half], stage_runs[half:])))
            return []
        pack.attempts += 1
        if pack.attempts < ATTEMPTS:
            self._push([pack])
            return []
        lost = list(stage_runs)
        for stage_run in lost:
            self._open.remove(stage_run.id)
            lost += self._waiting.pop(stage_run.id, [])
        return lost

    def _is_stored(self, stage_run: StageRun) -> bool:
        """Whether a stage run has finished, in this run or an earlier one. It loads the history of an earlier one."""
        unknown = stage_run.id not in self.histories and stage_run.id not in self._open
        if unknown and (history := self._stages.history(stage_run.id)) is not None:
            self.histories[stage_run.id] = history
        return stage_run.id in self.histories

    def _push(self, packs: Iterable[Pack]) -> None:
        """Queues packs: first those that others wait for, and longer before shorter, so that workers end together.

        The first pack of each compiled network goes before all these, so that workers compile side by side.
        """
        for pack in packs:
            first = pack.stage_runs[0]
            seconds = len(pack.stage_runs) * self._costs.seconds(first)
            compiles = pack.options.compiled and first.stage.network not in self._networks
            self._networks.add(first.stage.network)
            heapq.heappush(self._packs, (not compiles, not first.has_dependents, -seconds, next(self._order), pack))

"""What is left to train: stages wait for their parents, and a pack that fails is halved."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from cate_sweep.engine.pack import Arrays
from cate_sweep.execution.packing import Pack, Packer
from cate_sweep.planning.costs import Costs
from cate_sweep.planning.trials import StageRun
from cate_sweep.store.stages import Stages

ATTEMPTS = 3  # of a training on its own, since its machine may be what failed


class Queue:
    def __init__(self, stages: Stages, costs: Costs, packer: Packer) -> None:
        self._stages, self._costs, self._packer = stages, costs, packer
        self.histories: dict[str, Arrays] = {}  # of the finished stages that others start from
        self.seconds = 0.0  # all the work that was ever added
        self._open: set[str] = set()
        self._waiting: defaultdict[str, list[StageRun]] = defaultdict(list)  # by parent
        self._ready: list[StageRun] = []
        self._packs: list[tuple[bool, float, int, Pack]] = []
        self._order = count()

    def add(self, stage_run: StageRun) -> None:
        """With those of its ancestors that are not stored."""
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
        return bool(self._ready or self._packs)

    def take(self) -> Pack | None:
        if self._ready:
            self._push(self._packer.cut(self._ready))
            self._ready = []
        return heapq.heappop(self._packs)[-1] if self._packs else None

    def finish(self, stage_run: StageRun, history: Arrays) -> None:
        self._open.remove(stage_run.id)
        if not stage_run.is_last:
            self.histories[stage_run.id] = history
            self._ready += self._waiting.pop(stage_run.id, [])

    def fail(self, pack: Pack) -> list[StageRun]:
        """Tries again where that can help. Returns the trainings that are given up."""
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
        unknown = stage_run.id not in self.histories and stage_run.id not in self._open
        if unknown and (history := self._stages.history(stage_run.id)) is not None:
            self.histories[stage_run.id] = history
        return stage_run.id in self.histories

    def _push(self, packs: Iterable[Pack]) -> None:
        """First the stages that others wait for, and the longest of those, so that the end has no stragglers."""
        for pack in packs:
            first = pack.stage_runs[0]
            seconds = len(pack.stage_runs) * self._costs.seconds(first)
            heapq.heappush(self._packs, (first.is_last, -seconds, next(self._order), pack))

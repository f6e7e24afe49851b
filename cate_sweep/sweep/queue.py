"""What is left to train: stages wait for their parents, and a pack that fails is halved."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from cate_sweep.engine.pack import Arrays
from cate_sweep.store.stages import Stages
from cate_sweep.sweep.costs import Costs
from cate_sweep.sweep.packing import Pack, Packer
from cate_sweep.sweep.trials import Training

ATTEMPTS = 3  # of a training on its own, since its machine may be what failed


class Queue:
    def __init__(self, stages: Stages, costs: Costs, packer: Packer) -> None:
        self._stages, self._costs, self._packer = stages, costs, packer
        self.histories: dict[str, Arrays] = {}  # of the finished stages that others start from
        self.seconds = 0.0  # all the work that was ever added
        self._open: set[str] = set()
        self._waiting: defaultdict[str, list[Training]] = defaultdict(list)  # by parent
        self._ready: list[Training] = []
        self._packs: list[tuple[bool, float, int, Pack]] = []
        self._order = count()

    def add(self, training: Training) -> None:
        """With those of its ancestors that are not stored."""
        if training.id in self._open:
            return
        self._open.add(training.id)
        self.seconds += self._costs.seconds(training)
        unfinished = [ancestor for ancestor in training.chain[:-1] if not self._is_stored(ancestor)]
        if not unfinished:
            self._ready.append(training)
            return
        assert training.parent
        self._waiting[training.parent.id].append(training)
        self.add(training.parent)

    @property
    def has_packs(self) -> bool:
        return bool(self._ready or self._packs)

    def take(self) -> Pack | None:
        if self._ready:
            self._push(self._packer.cut(self._ready))
            self._ready = []
        return heapq.heappop(self._packs)[-1] if self._packs else None

    def finish(self, training: Training, history: Arrays) -> None:
        self._open.remove(training.id)
        if not training.is_last:
            self.histories[training.id] = history
            self._ready += self._waiting.pop(training.id, [])

    def fail(self, pack: Pack) -> list[Training]:
        """Tries again where that can help. Returns the trainings that are given up."""
        trainings = pack.trainings
        if half := len(trainings) // 2:
            self._push(map(self._packer.pack, (trainings[:half], trainings[half:])))
            return []
        pack.attempts += 1
        if pack.attempts < ATTEMPTS:
            self._push([pack])
            return []
        lost = list(trainings)
        for training in lost:
            self._open.remove(training.id)
            lost += self._waiting.pop(training.id, [])
        return lost

    def _is_stored(self, training: Training) -> bool:
        unknown = training.id not in self.histories and training.id not in self._open
        if unknown and (history := self._stages.history(training.id)) is not None:
            self.histories[training.id] = history
        return training.id in self.histories

    def _push(self, packs: Iterable[Pack]) -> None:
        """First the stages that others wait for, and the longest of those, so that the end has no stragglers."""
        for pack in packs:
            first = pack.trainings[0]
            seconds = len(pack.trainings) * self._costs.seconds(first)
            heapq.heappush(self._packs, (first.is_last, -seconds, next(self._order), pack))

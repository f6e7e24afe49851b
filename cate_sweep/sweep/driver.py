"""The driver's part: hand out jobs, and keep what comes back."""

import errno
import sys
from collections import defaultdict
from collections.abc import Iterable

from cate_sweep.store import Store
from cate_sweep.store.stages import Checkpoints, Stages
from cate_sweep.sweep.job import Finished, Job, Progress
from cate_sweep.sweep.packing import Pack, Packer
from cate_sweep.sweep.plan import Plan
from cate_sweep.sweep.progress import Display, Tally
from cate_sweep.sweep.queue import Queue
from cate_sweep.sweep.rows import Result, tables
from cate_sweep.sweep.trials import Training, Trial


class Driver:
    def __init__(
        self, plan: Plan, store: Store, scores: dict[str, float | None], packer: Packer, display: Display
    ) -> None:
        """`scores` has every finished trial, and gains those that end here."""
        self._plan, self._store, self._scores, self._costs, self._display = plan, store, scores, plan.costs, display
        self._stages, self._checkpoints = Stages(store.folder), Checkpoints(store.folder)
        self._queue = Queue(self._stages, plan.costs, packer)
        self._trials: defaultdict[str, list[Trial]] = defaultdict(list)  # by their last training
        self._shares: dict[Pack, float] = {}  # of the packs that are out
        self._seconds_done = 0.0
        self._open, self._planned = 0, len(plan.trials)
        self.failures: list[tuple[Trial, str]] = []
        self._add(plan.trials.values())

    @property
    def has_packs(self) -> bool:
        return self._queue.has_packs

    def take(self) -> Pack | None:
        if pack := self._queue.take():
            self._shares[pack] = 0
        return pack

    def job(self, pack: Pack) -> Job:
        trainings = pack.trainings
        parents = {training.parent.id for training in trainings if training.parent}
        embedded = (
            each.id for each in trainings for trial in self._trials.get(each.id, ()) if trial.id in self._plan.embedded
        )
        return Job(
            trainings,
            pack.options,
            pack.threads,
            pack.checkpoint_seconds,
            keep_weights=not trainings[0].is_last or self._plan.space.keep_models,
            embedded=frozenset(embedded),
            inherited={id: self._weights(id) for id in parents},
            checkpoints={each.id: saved for each in trainings if (saved := self._checkpoints.read(each.id))},
        )

    def note(self, pack: Pack, progress: Progress) -> None:
        self._shares[pack] = progress.share
        for training, checkpoint in zip(pack.trainings, progress.checkpoints or (), strict=False):
            self._checkpoints.write(training.id, checkpoint)
            pack.attempts = 0  # it is getting on, so a long training may outlast any number of machines
        self._show()

    def finish(self, pack: Pack, finished: list[Finished]) -> None:
        results = []
        for training, outcome in zip(pack.trainings, finished, strict=True):
            if outcome.weights is not None:
                self._stages.save(training.id, outcome.weights, outcome.history)
            histories = {each.stage.name: self._queue.histories[each.id] for each in training.chain[:-1]}
            histories[training.stage.name] = outcome.history
            results += [Result(trial, histories, outcome) for trial in self._trials.pop(training.id, [])]
            self._queue.finish(training, outcome.history)
        if results:
            self._store.add(tables(results, self._plan.space.protocol))
        for training in pack.trainings:
            self._checkpoints.discard(training.id)
        for result in results:
            self._scores[result.trial.id] = result.last.columns.get("validation_accuracy") if result.ok else None
        self._close(pack, pack.trainings, len(results))

    def fail(self, pack: Pack, error: str) -> None:
        print(f"A pack of {len(pack.trainings)} failed:\n{error.strip()}\n", file=sys.stderr)  # into Ray's log
        lost = self._queue.fail(pack)
        trials = [trial for training in lost for trial in self._trials.pop(training.id, [])]
        self.failures += [(trial, error) for trial in trials]
        self._scores.update(dict.fromkeys(trial.id for trial in trials))
        self._close(pack, lost, len(trials))

    def _close(self, pack: Pack, ended: list[Training], n_trials: int) -> None:
        del self._shares[pack]
        self._open -= n_trials
        self._seconds_done += sum(map(self._costs.seconds, ended))
        added = self._plan.advance(self._scores)
        if len(self._plan.trials) > 1.05 * self._planned:  # not each round, or a long search would take quadratic time
            self._store.write_plan(self._plan.stored())
            self._planned = len(self._plan.trials)
        self._add(added)

    def _add(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            if trial.id not in self._scores:
                self._open += 1
                self._trials[trial.last.id].append(trial)
                self._queue.add(trial.last)
        self._show()

    def _weights(self, id: str) -> dict:
        if (weights := self._stages.weights(id)) is None:
            raise FileNotFoundError(errno.ENOENT, "it was lost during the sweep", str(self._stages.path(id)))
        return weights

    def _show(self) -> None:
        running = (
            len(pack.trainings) * self._costs.seconds(pack.trainings[0]) * share for pack, share in self._shares.items()
        )
        share = (self._seconds_done + sum(running)) / (self._queue.seconds or 1)
        planned, failed = len(self._plan.trials), len(self.failures)
        self._display.show(Tally(planned - self._open - failed, planned, failed, share))

"""The driver hands packs to an executor, and stores the results that come back."""

import errno
import logging
from collections import defaultdict
from collections.abc import Iterable

from cate_sweep.execution.job import Finished, Job
from cate_sweep.execution.logs import MODELS_LOG, RAY_LOG, LogFile
from cate_sweep.execution.messages import Completed, Failed, Message, Notice, Printed, Progress
from cate_sweep.execution.monitor import Monitor
from cate_sweep.execution.pace import Pace
from cate_sweep.execution.packing import Pack, Packer
from cate_sweep.execution.progress import Tally
from cate_sweep.execution.queue import Queue
from cate_sweep.execution.rows import Result, tables
from cate_sweep.methods.registry import user_files
from cate_sweep.planning.plan import Plan
from cate_sweep.planning.search_run import Scores
from cate_sweep.planning.trials import StageRun, Trial
from cate_sweep.store import Store
from cate_sweep.store.stages import Checkpoints, Stages

log = logging.getLogger(__name__)


class Driver:
    """Coordinates a run from the main process. It is the only writer of results.

    An executor calls `take` for a pack and `job` for what its worker needs. It passes the worker's messages
    to `receive`. A finished pack can make others ready, and can make a search add trials.

    Attributes:
        failures: The trials that were given up, each with the text of its error.
    """

    def __init__(self, plan: Plan, store: Store, trials: Iterable[Trial], packer: Packer, monitor: Monitor) -> None:
        self._plan, self._store, self._costs, self._monitor = plan, store, plan.costs, monitor
        self._stages, self._checkpoints = Stages(store.folder), Checkpoints(store.folder)
        self._queue = Queue(self._stages, plan.costs, packer)
        self._trials: defaultdict[str, list[Trial]] = defaultdict(list)  # unfinished, by their last stage run's id
        self._running: dict[Pack, float] = {}  # the estimated seconds of work that each has done
        self._resumed: set[Pack] = set()  # those that start from checkpoints, until they first report
        self._seconds_done, self._pace = 0.0, Pace()
        self._n_unfinished, self._n_stored = 0, len(plan.trials)
        self.failures: list[tuple[Trial, str]] = []
        self._add(trials)

    @property
    def has_packs(self) -> bool:
        """Whether `take` would return a pack now."""
        return self._queue.has_packs

    def take(self) -> Pack | None:
        """Returns the next pack to train, or None if none is ready yet."""
        if pack := self._queue.take():
            self._running[pack] = 0
        return pack

    def job(self, pack: Pack) -> Job:
        """Returns what a worker needs to train a pack, including its parents' weights and any checkpoints."""
        self._monitor.pack_started(pack)
        stage_runs = pack.stage_runs
        parents = {stage_run.parent.id for stage_run in stage_runs if stage_run.parent}
        embedded = (
            each.id for each in stage_runs for trial in self._trials.get(each.id, ()) if trial.id in self._plan.embedded
        )
        checkpoints = {each.id: saved for each in stage_runs if (saved := self._checkpoints.read(each.id))}
        if checkpoints:
            self._resumed.add(pack)
        return Job(
            stage_runs,
            pack.options,
            pack.threads,
            pack.checkpoint_seconds,
            keep_weights=any(each.has_dependents for each in stage_runs) or self._plan.space.keep_models,
            embedded=frozenset(embedded),
            inherited={id: self._weights(id) for id in parents},
            checkpoints=checkpoints,
        )

    def receive(self, pack: Pack, message: Message) -> None:
        """Acts on a message from the worker that trains a pack."""
        match message:
            case Progress():
                self._record_progress(pack, message)
            case Completed(results):
                self._finish(pack, results)
            case Failed(error):
                self._fail(pack, error)
            case Printed(text):
                LogFile(self._store.folder / MODELS_LOG).write(text)
            case Notice(text):
                log.warning("%s", text)

    def _record_progress(self, pack: Pack, progress: Progress) -> None:
        """Takes a running pack's progress: it stores any checkpoints, and shows its curves."""
        self._advance(pack, progress.share)
        for stage_run, checkpoint in zip(pack.stage_runs, progress.checkpoints or (), strict=False):
            if checkpoint:  # It is empty if the model's state cannot be saved as arrays.
                self._checkpoints.write(stage_run.id, checkpoint)
                pack.attempts = 0  # a pack that makes progress may outlast any number of lost machines
        self._monitor.pack_progressed(pack, progress, self._trials)
        self._show()

    def _advance(self, pack: Pack, share: float) -> None:
        """Records how much of a pack is done. What it brings along in its checkpoints says nothing about the pace."""
        seconds = share * sum(map(self._costs.seconds, pack.stage_runs))
        if pack not in self._resumed:
            self._pace.add(seconds - self._running[pack])
        self._resumed.discard(pack)
        self._running[pack] = seconds

    def _finish(self, pack: Pack, finished: list[Finished]) -> None:
        """Stores a finished pack's weights and rows, deletes its checkpoints, and records any failed estimators."""
        self._advance(pack, 1)
        results, failed = [], []
        for stage_run, outcome in zip(pack.stage_runs, finished, strict=True):
            if outcome.error:  # another attempt at a fit would raise the same error
                failed += [(trial, outcome.error) for trial in self._trials.pop(stage_run.id, [])]
            if outcome.weights is not None:
                self._stages.save(stage_run.id, outcome.weights, outcome.history)
            histories = {each.stage.name: self._queue.histories[each.id] for each in stage_run.chain[:-1]}
            histories[stage_run.stage.name] = outcome.history
            results += [Result(trial, histories, outcome) for trial in self._trials.pop(stage_run.id, [])]
            self._queue.finish(stage_run, outcome.history)
        for files in filter(None, {user_files(type(result.trial.config.method)) for result in results}):
            self._store.keep_code(files.version, files.texts)
        if results:
            self._store.add(tables(results, self._plan.space.protocol))
        for stage_run in pack.stage_runs:
            self._checkpoints.discard(stage_run.id)
        self._plan.scores_by_clip |= {result.trial.id: result.validation_score_by_clip for result in results}
        self.failures += failed
        self._monitor.pack_stored(pack, [outcome.history for outcome in finished], results)
        self._monitor.pack_ended(pack, failed[-1][1] if failed else None)
        scores = {result.trial.id: result.validation_score for result in results}
        self._close(pack, pack.stage_runs, scores | {trial.id: None for trial, _ in failed})

    def _fail(self, pack: Pack, error: str) -> None:
        """Logs a pack's error, and queues its stage runs again or, after their last attempt, records their trials as
        failed.
        """
        LogFile(self._store.folder / RAY_LOG).write(f"A pack of {len(pack.stage_runs)} failed:\n{error.strip()}\n\n")
        lost = self._queue.fail(pack)
        trials = [trial for stage_run in lost for trial in self._trials.pop(stage_run.id, [])]
        self.failures += [(trial, error) for trial in trials]
        self._monitor.pack_ended(pack, error if trials else None)
        self._close(pack, lost, {trial.id: None for trial in trials})

    def _close(self, pack: Pack, ended: list[StageRun], scores: Scores) -> None:
        """Ends a pack, tells the plan the scores of the trials that ended, and queues any that searches add."""
        del self._running[pack]
        self._resumed.discard(pack)
        self._n_unfinished -= len(scores)
        self._seconds_done += sum(map(self._costs.seconds, ended))
        added = self._plan.advance(scores)
        if len(self._plan.trials) > 1.05 * self._n_stored:  # writing it every round would take quadratic time
            self._store.write_plan(self._plan.stored())
            self._n_stored = len(self._plan.trials)
        self._add(added)

    def _add(self, trials: Iterable[Trial]) -> None:
        """Queues the stage runs that these trials need."""
        for trial in trials:
            self._n_unfinished += 1
            self._trials[trial.last.id].append(trial)
            self._queue.add(trial.last)
        self._show()

    def _weights(self, id: str) -> dict:
        """Reads a parent stage run's stored weights, and raises `FileNotFoundError` if they are gone."""
        if (weights := self._stages.weights(id)) is None:
            raise FileNotFoundError(errno.ENOENT, "it was lost during the sweep", str(self._stages.path(id)))
        return weights

    def _show(self) -> None:
        """Shows the counts. The share that is done is weighted by each stage run's estimated time."""
        done = self._seconds_done + sum(self._running.values())
        share, left = done / (self._queue.seconds or 1), self._pace.seconds_for(self._queue.seconds - done)
        planned, failed = len(self._plan.trials), len(self.failures)
        self._monitor.count(Tally(planned - self._n_unfinished - failed, planned, failed, share, left))

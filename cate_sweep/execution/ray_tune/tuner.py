"""Running a driver's packs as Ray Tune trials."""

import logging
import os
import tempfile
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback

from cate_sweep.execution import interrupts
from cate_sweep.execution.driver import Driver
from cate_sweep.execution.messages import Completed, Failed
from cate_sweep.execution.packing import Pack
from cate_sweep.execution.ray_tune import ray_private
from cate_sweep.execution.ray_tune.shipping import JobSender
from cate_sweep.execution.ray_tune.trainable import MESSAGES, train_pack

_PACKS_PER_TUNER = 2000  # Tune keeps all its trials and scans them at each step, so a long sweep takes several Tuners
_MOST_CRASHES = 3  # The sweep gives up after Ray or Tune itself has crashed this many times.


def tune_packs(driver: Driver, slots: int, mailbox: Any, shares_files: bool) -> None:
    """Trains the driver's packs until none is left, with up to `slots` of them running or waiting for a worker."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    sender, crashes = JobSender(mailbox, shares_files), 0
    with (
        patch.dict(os.environ, TUNE_MAX_PENDING_TRIALS_PG=str(slots)),  # waiting packs make an autoscaler add workers
        ray_private.placement_groups_removed_once_placed(),
        interrupts.deferred() as check_signals,
    ):
        while driver.has_packs and crashes < _MOST_CRASHES:
            if not _TunerRun(driver, sender, check_signals).run():
                crashes += 1


class _StopTuner(Exception):
    """Raised to end a Tuner before it writes its resume snapshot, which a sweep does not need."""


class _TunerRun(TrialProgressCallback):  # this base class displaces Tune's own, which prints a line for each pack
    """One Tuner, and the callback that connects it to the driver.

    A Tune trial is created with only its resources. It gets its pack when it starts: the first waiting pack that needs
    those resources. So packs start in the driver's order, whichever trial Tune starts first.
    """

    def __init__(self, driver: Driver, sender: JobSender, check_signals: Callable[[], None]) -> None:
        self._driver, self._sender, self._check_signals = driver, sender, check_signals
        self._waiting: defaultdict[tuple[int, float], deque[Pack]] = defaultdict(deque)  # by threads and GPUs
        self._unstarted: set[str] = set()  # the Tune trials that have no pack yet
        self._running: dict[str, Pack] = {}  # by Tune trial
        self._n_taken = 0
        self._error: BaseException | None = None

    def run(self) -> bool:
        """Runs the Tuner to its end, and returns False if Ray crashed. Its unfinished packs then count as failed.

        Any other error, such as a full disk or an interrupt, is raised.
        """
        trainable = tune.with_resources(partial(train_pack, mailbox=self._sender.mailbox), _resources)
        tune_config = tune.TuneConfig(
            search_alg=_PackSearcher(self),
            scheduler=_NewestFirst(),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: "pack",  # nothing is kept there
        )
        try:
            with tempfile.TemporaryDirectory() as folder:
                run_config = tune.RunConfig(name="packs", storage_path=folder, verbose=0, callbacks=[self])
                tune.Tuner(trainable, tune_config=tune_config, run_config=run_config).fit()
        except OSError as error:
            self._error = self._error or error
        except Exception:
            self._error = self._error or tune.TuneError(traceback.format_exc())
        if isinstance(self._error, _StopTuner):
            return True
        if self._error and not isinstance(self._error, ray.exceptions.RayError | tune.TuneError):
            raise self._error
        failed = Failed("".join(traceback.format_exception(self._error)))
        for pack in [*self._running.values(), *(pack for packs in self._waiting.values() for pack in packs)]:
            self._driver.receive(pack, failed)
        return False

    def next_config(self, trial_id: str) -> dict[str, Any] | None:
        """Takes a pack from the driver, and returns the config of a Tune trial for it.

        It returns None if no pack is ready, or if this Tuner has had its `_PACKS_PER_TUNER`.
        """
        with self._errors_deferred():
            if self._n_taken >= _PACKS_PER_TUNER or (pack := self._driver.take()) is None:
                return None
            self._n_taken += 1
            self._waiting[pack.threads, pack.gpus].append(pack)
            self._unstarted.add(trial_id)
            return {"job_id": trial_id, "threads": pack.threads, "gpus": pack.gpus}
        raise _StopTuner

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """Gives a starting Tune trial its pack, and leaves that pack's job in the mailbox."""
        with self._errors_deferred():
            self._assign_pack(trial)
            self._sender.send(trial.trial_id, self._driver.job(self._running[trial.trial_id]))

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        """Passes a worker's messages to the driver."""
        with self._errors_deferred():
            pack = self._running[trial.trial_id]
            for message in result.pop(MESSAGES).content:  # popped, since Tune would keep it
                if isinstance(message, Completed | Failed):
                    del self._running[trial.trial_id]
                self._driver.receive(pack, message)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """Fails the pack of a Tune trial that has ended without a last message, which means that its worker died."""
        with self._errors_deferred():
            self._check_signals()  # `scancel` ends the other nodes' workers at once, which is no failure of theirs
            if self._error:
                return
            self._assign_pack(trial)  # This counts a failed start as an attempt, so that retries end.
            if pack := self._running.pop(trial.trial_id, None):
                cause = f"{trial.get_error() or ''}\nIts worker died, perhaps for lack of memory."
                self._driver.receive(pack, Failed(cause))

    on_trial_error = on_trial_complete

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        """Stops the Tuner once it has nothing left to do, or after an error or a signal."""
        with self._errors_deferred():
            self._check_signals()
            is_idle = not (self._unstarted or self._running)
            if is_idle and (self._n_taken >= _PACKS_PER_TUNER or not self._driver.has_packs):
                raise _StopTuner
        if self._error:
            for actor in filter(None, map(ray_private.actor_of, trials)):
                ray.kill(actor)
            raise _StopTuner

    def _assign_pack(self, trial: Trial) -> None:
        """Gives a Tune trial the first waiting pack that needs its resources, unless it has had one."""
        if trial.trial_id in self._unstarted:
            self._unstarted.remove(trial.trial_id)
            self._running[trial.trial_id] = self._waiting[trial.config["threads"], trial.config["gpus"]].popleft()

    @contextmanager
    def _errors_deferred(self) -> Iterator[None]:
        """Catches the block's error and saves the first for `run` to handle. Tune would wrap it, or blame the trial."""
        try:
            yield
        except BaseException as error:
            self._error = self._error or error

    def __getstate__(self) -> dict:
        return {}  # Tune pickles its callbacks, but nothing is ever restored from that


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([{"CPU": config["threads"], "GPU": config["gpus"]}])


class _PackSearcher(tune.search.Searcher):
    """A Tune searcher that suggests one trial for each pack that the driver has ready."""

    def __init__(self, run: _TunerRun) -> None:
        super().__init__()
        self._run = run

    def suggest(self, trial_id: str) -> Any:
        return self._run.next_config(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _NewestFirst(tune.schedulers.FIFOScheduler):
    """Gives a freed worker the newest pending trial. Giving it the oldest would cancel each new worker as it starts."""

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        return next((trial for trial in reversed(tune_controller.get_trials()) if trial.status == Trial.PENDING), None)

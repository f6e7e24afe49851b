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
from cate_sweep.execution.job import Progress
from cate_sweep.execution.packing import Pack
from cate_sweep.execution.ray_tune.reservations import removed_with_care
from cate_sweep.execution.ray_tune.shipping import Post
from cate_sweep.execution.ray_tune.trainable import NEWS, train_pack

_PACKS_PER_ROUND = 2000  # Tune keeps all its trials and scans them at each step, so a long sweep takes several Tuners
_BREAKDOWNS = 3  # of Ray or Tune themselves, before the sweep gives up


def tune_packs(driver: Driver, slots: int) -> None:
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    breakdowns = 0
    # Packs that wait for a device are what makes an autoscaler add one.
    with (
        patch.dict(os.environ, TUNE_MAX_PENDING_TRIALS_PG=str(slots)),
        removed_with_care(),
        interrupts.deferred() as check_signals,
    ):
        while driver.has_packs and breakdowns < _BREAKDOWNS:
            breakdowns += not _Round(driver, check_signals).run()


class _Over(Exception):
    """Ends a Tuner without the snapshot that it would write to resume from. A sweep resumes from its store."""


class _Round(TrialProgressCallback):  # in place of Tune's own, which prints a line for each pack
    """One Tuner. Its trials are tickets for a share of a device: each gets the first such pack when it starts."""

    def __init__(self, driver: Driver, check_signals: Callable[[], None]) -> None:
        self._driver, self._check_signals, self._post = driver, check_signals, Post()
        self._waiting: defaultdict[tuple[int, float], deque[Pack]] = defaultdict(deque)
        self._tickets: set[str] = set()  # that have no pack yet
        self._running: dict[str, Pack] = {}
        self._dealt = 0
        self._error: BaseException | None = None

    def run(self) -> bool:
        """False if Ray broke down. The packs that were out then count as failed."""
        trainable = tune.with_resources(partial(train_pack, mailbox=self._post.mailbox), _resources)
        how = tune.TuneConfig(
            search_alg=_Dealer(self),
            scheduler=_NewestFirst(),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: "pack",  # nothing is kept there
        )
        try:
            with tempfile.TemporaryDirectory() as folder:
                where = tune.RunConfig(name="packs", storage_path=folder, verbose=0, callbacks=[self])
                tune.Tuner(trainable, tune_config=how, run_config=where).fit()
        except OSError as error:
            self._error = self._error or error
        except Exception:
            self._error = self._error or tune.TuneError(traceback.format_exc())
        finally:
            ray.kill(self._post.mailbox)
        if isinstance(self._error, _Over):
            return True
        if self._error and not isinstance(self._error, ray.exceptions.RayError | tune.TuneError):
            raise self._error
        cause = "".join(traceback.format_exception(self._error))
        for pack in [*self._running.values(), *(pack for packs in self._waiting.values() for pack in packs)]:
            self._driver.fail(pack, cause)
        return False

    def deal(self, ticket: str) -> dict[str, Any] | None:
        with self._guard():
            if self._dealt >= _PACKS_PER_ROUND or (pack := self._driver.take()) is None:
                return None
            self._dealt += 1
            self._waiting[pack.threads, pack.gpus].append(pack)
            self._tickets.add(ticket)
            return {"ticket": ticket, "threads": pack.threads, "gpus": pack.gpus}
        raise _Over

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        with self._guard():
            self._assign(trial)
            self._post.send(trial.trial_id, self._driver.job(self._running[trial.trial_id]))

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        with self._guard():
            news = result.pop(NEWS).content  # or Tune would keep it
            if isinstance(news, Progress):
                self._driver.note(self._running[trial.trial_id], news)
            elif isinstance(news, str):
                self._driver.fail(self._running.pop(trial.trial_id), news)
            else:
                self._driver.finish(self._running.pop(trial.trial_id), news)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """Or failed. If it still has its pack, its worker is gone."""
        with self._guard():
            self._assign(trial)  # a worker that can never start must not be asked for without end
            if pack := self._running.pop(trial.trial_id, None):
                cause = f"{trial.get_error() or ''}\nIts worker died, perhaps for lack of memory."
                self._driver.fail(pack, cause)

    on_trial_error = on_trial_complete

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        with self._guard():
            self._check_signals()
            if not (self._tickets or self._running) and (self._dealt >= _PACKS_PER_ROUND or not self._driver.has_packs):
                raise _Over
        if self._error:
            for trial in trials:  # Tune would wait for each to stop
                if actor := trial.temporary_state.ray_actor:
                    ray.kill(actor)
            raise _Over

    def _assign(self, trial: Trial) -> None:
        if trial.trial_id in self._tickets:
            self._tickets.remove(trial.trial_id)
            self._running[trial.trial_id] = self._waiting[trial.config["threads"], trial.config["gpus"]].popleft()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Keeps an error, such as a full disk, for the end of the step. Tune would wrap it, or blame the trial."""
        try:
            yield
        except BaseException as error:
            self._error = self._error or error

    def __getstate__(self) -> dict:
        return {}  # Tune pickles its helpers


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([{"CPU": config["threads"], "GPU": config["gpus"]}])


class _Dealer(tune.search.Searcher):
    def __init__(self, round: _Round) -> None:
        super().__init__()
        self._round = round

    def suggest(self, trial_id: str) -> Any:
        return self._round.deal(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _NewestFirst(tune.schedulers.FIFOScheduler):
    """Which ticket a freed worker takes. Taking the oldest would cancel each new worker while it starts."""

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        return next((trial for trial in reversed(tune_controller.get_trials()) if trial.status == Trial.PENDING), None)

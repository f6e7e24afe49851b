"""Running a driver's packs as Ray Tune trials."""

import logging
import os
import tempfile
from functools import partial
from typing import Any
from unittest.mock import patch

from ray import tune

from cate_sweep.sweep.driver import Driver
from cate_sweep.sweep.job import Progress
from cate_sweep.sweep.packing import Pack
from cate_sweep.sweep.ray_tune.shipping import Post
from cate_sweep.sweep.ray_tune.trainable import NEWS, train_pack


def tune_packs(driver: Driver, slots: int) -> None:
    post, out = Post(), dict[str, Pack]()
    trainable = tune.with_resources(partial(train_pack, mailbox=post.mailbox), _resources)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    # Packs that wait for a device are what makes an autoscaler add one.
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, TUNE_MAX_PENDING_TRIALS_PG=str(slots)):
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(search_alg=_Dealer(driver, post, out), num_samples=-1, reuse_actors=True),
            run_config=tune.RunConfig(
                name="packs", storage_path=folder, verbose=0, callbacks=[_Collector(driver, out)]
            ),
        )
        try:
            tuner.fit()
        except tune.TuneError as error:  # wraps what the driver itself raised, such as a full disk
            raise error.__context__ or error from None


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([{"CPU": config["threads"], "GPU": config["gpus"]}])


class _Unsaved:
    """Tune pickles its helpers to resume from. This sweep resumes from its store."""

    def __getstate__(self) -> dict:
        return {}


class _Dealer(_Unsaved, tune.search.Searcher):
    def __init__(self, driver: Driver, post: Post, out: dict[str, Pack]) -> None:
        super().__init__()
        self._driver, self._post, self._out = driver, post, out

    def suggest(self, trial_id: str) -> Any:
        if (taken := self._driver.take()) is None:
            return None if self._driver.is_busy else self.FINISHED
        pack, job = taken
        self._out[trial_id] = pack
        self._post.send(trial_id, job)
        return {"job": trial_id, "threads": pack.threads, "gpus": pack.gpus}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Collector(_Unsaved, tune.Callback):
    def __init__(self, driver: Driver, out: dict[str, Pack]) -> None:
        self._driver, self._out = driver, out

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict, **info: Any) -> None:
        news = result.pop(NEWS).content  # or Tune would keep it
        if isinstance(news, Progress):
            self._driver.note(self._out[trial.trial_id], news)
        elif isinstance(news, str):
            self._driver.fail(self._out.pop(trial.trial_id), news)
        else:
            self._driver.finish(self._out.pop(trial.trial_id), news)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        if pack := self._out.pop(trial.trial_id, None):
            self._driver.fail(pack, f"{trial.get_error()}\nIts worker died, perhaps for lack of memory.")

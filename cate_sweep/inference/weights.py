"""Recovers a trial's weights, from the sweep's folder or by training it again."""

import logging
from collections.abc import Iterator
from typing import Any

import torch

from cate_sweep.engine.pack import Arrays, Options
from cate_sweep.execution.local import train_locally
from cate_sweep.planning.costs import Costs
from cate_sweep.planning.trials import StageRun, Trial
from cate_sweep.store import Results
from cate_sweep.store.stages import Stages

log = logging.getLogger(__name__)


def recover_weights(results: Results, trial: Trial, row: dict[str, Any]) -> Iterator[Arrays]:
    """Yields weights that may be those of the stored trial `row`, for the caller to check. Training comes last.

    If the code or the data has changed, `trial` has new ids. Kept weights are then recognised by their losses.
    """
    stages = Stages(results.folder)
    epochs = results.table("epochs", ["stage", "loss"], [row["trial_id"]]).to_pandas()

    def of(stage_run: StageRun) -> Iterator[Arrays]:
        """Yields the stored weights that may be this stage run's. If there are none, it trains the stage run again."""
        losses = epochs["loss"][epochs["stage"] == stage_run.stage.name].to_numpy()
        ids = [stage_run.id] if trial.id == row["trial_id"] else stages.with_losses(losses)
        kept = [weights for id in ids if (weights := stages.weights(id)) is not None]
        yield from kept
        if not kept:
            inherited = {stage_run.parent.id: next(of(stage_run.parent))} if stage_run.parent else {}
            try:
                yield _train(stage_run, inherited, row)
            except RuntimeError:
                if trial.id == row["trial_id"]:
                    raise
                yield {}  # the changed model cannot start from the weights that were kept

    return of(trial.last)


def _train(stage_run: StageRun, inherited: dict[str, Arrays], row: dict[str, Any]) -> Arrays:
    """Trains a stage run in this process, with the row's options so that it rounds alike, and returns its weights."""
    log.info("Training the '%s' stage again, since its weights were not kept.", stage_run.stage.name)
    device = "cuda" if row["device"].startswith("cuda") and torch.cuda.is_available() else "cpu"
    is_plain = Costs().of(stage_run).plain_because is not None
    options = Options(device, stage_run.compute_dtype, row["stack_size"] is not None, row["compiled"], plain=is_plain)
    return train_locally([stage_run], options, inherited)[0].weights or {}

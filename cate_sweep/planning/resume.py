"""Works out what is left to train, from a plan and the results that its folder already holds."""

import logging
from pathlib import Path

import pyarrow as pa

from cate_sweep.planning.identity import ENGINE_REVISION
from cate_sweep.planning.plan import Plan
from cate_sweep.planning.trials import Trial
from cate_sweep.store.lookup import earlier_plan, validation_scores
from cate_sweep.store.stages import Stages
from cate_sweep.text import counted

log = logging.getLogger(__name__)


def remaining_trials(plan: Plan, folder: Path, finished: set[str]) -> list[Trial]:
    """Replays the plan's searches as far as the stored scores allow, and returns the trials that must be trained.

    Each of their models takes one step on made-up data, so that a faulty one raises `InputError` before training.

    Args:
        plan: The plan to resume.
        folder: The sweep's folder, which need not exist.
        finished: The ids of the trials whose rows are all in that folder.
    """
    if plan.is_searching:
        plan.scores_by_clip |= validation_scores(folder, finished, "validation_score_by_clip")
        plan.advance(validation_scores(folder, finished))
    stages = Stages(folder)

    def is_done(trial: Trial) -> bool:
        return trial.id in finished and (not plan.space.keep_models or trial.last.id in stages)

    remaining = [trial for trial in plan.trials.values() if not is_done(trial)]
    for trial in remaining:
        for stage_run in trial.last.chain:
            plan.costs.of(stage_run)
    if remaining and finished:
        _explain_retraining(plan, folder, finished)
    return remaining


def _explain_retraining(plan: Plan, folder: Path, finished: set[str]) -> None:
    """Says why trials that the folder's last run finished are to be trained again, if any are."""
    if not (earlier := earlier_plan(folder)):
        return
    if earlier.manifest.engine_revision != ENGINE_REVISION:
        log.warning(
            "%s was trained by another version of cate-sweep, whose results can differ from this one's, so its "
            "trials are trained again, once.",
            folder,
        )
        return

    def ids_by_place(members: pa.Table) -> dict[tuple, str]:
        places = members.drop_columns(["trial_id", "base", "chosen"]).to_pydict().values()
        return dict(zip(zip(*places, strict=True), members["trial_id"].to_pylist(), strict=True))

    before, now = ids_by_place(earlier.members), ids_by_place(plan.stored().members)
    if renewed := {id for place, id in now.items() if id not in finished and before.get(place) in finished}:
        log.info(
            "%s must be trained again, since the parameters, the data or the method's code changed.",
            counted(len(renewed), "finished trial"),
        )

"""Works out what is left to train, from a plan and the results that its folder already holds."""

from pathlib import Path

from cate_sweep.planning.plan import Plan
from cate_sweep.planning.trials import Trial
from cate_sweep.store.stages import Stages
from cate_sweep.store.writer import validation_scores


def remaining_trials(plan: Plan, folder: Path, finished: set[str]) -> list[Trial]:
    """Replays the plan's searches as far as the stored scores allow, and returns the trials that must be trained.

    Each of their models takes one step on made-up data, so that a faulty one raises `InputError` before training.

    Args:
        plan: The plan to resume.
        folder: The sweep's folder, which need not exist.
        finished: The ids of the trials whose rows are all in that folder.
    """
    if plan.is_searching:
        plan.advance(validation_scores(folder, finished))
    stages = Stages(folder)

    def is_done(trial: Trial) -> bool:
        return trial.id in finished and (not plan.space.keep_models or trial.last.id in stages)

    remaining = [trial for trial in plan.trials.values() if not is_done(trial)]
    for trial in remaining:
        for stage_run in trial.last.chain:
            plan.costs.of(stage_run)
    return remaining

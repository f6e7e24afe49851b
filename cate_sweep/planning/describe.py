"""The text that a dry run prints."""

from pathlib import Path

from cate_sweep.planning.plan import Plan
from cate_sweep.text import counted


def describe_plan(plan: Plan, n_remaining: int, folder: Path, device: str) -> str:
    """Says how many trials a plan has, how many are left to train, and how large each task's splits are."""
    n_shared = sum(not stage_run.is_last for stage_run in plan.stage_runs.values())
    heading = f"{plan.space.name}: {counted(len(plan.trials), 'trial')} and {counted(n_shared, 'pre-training')}"
    if plan.simulated:
        heading += " on simulated data"
    if plan.is_searching:
        heading += "; searches will add more"
    lines = [heading, f"{n_remaining:,} to train into {folder}, on {device} in {plan.space.compute_dtype}"]
    for task in plan.space.tasks:
        splits = [trial.split for trial in plan.trials.values() if trial.task is task]
        n_train, _, n_test = map(_span, zip(*(split.sizes for split in splits), strict=True))
        counts = f"{counted(len(splits), 'trial')}, {counted(len({split.subject for split in splits}), 'subject')}"
        lines.append(f"  {task.title}: {counts}, {n_train} training and {n_test} test samples")
    return "\n".join(lines)


def _span(values: tuple[int, ...]) -> str:
    """Returns the range of the values as text, such as "90 to 120", or one number if all are equal."""
    low, high = min(values), max(values)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"

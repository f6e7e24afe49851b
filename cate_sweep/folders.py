"""Finds the sweep that a user means by a folder. It imports no large library, so that `status` starts quickly."""

from pathlib import Path

from cate_sweep.errors import InputError

_PLAN_FILE = "plan.parquet"


def is_sweep(folder: Path) -> bool:
    """Whether a run has stored its plan in this folder."""
    return (folder / _PLAN_FILE).exists()


def find_sweep(folder: str | Path | None) -> Path:
    """Returns the folder if it is a sweep, or else the newest sweep in it. Raises `InputError` if there is none.

    Without a folder, it looks in `results/`.
    """
    folder = Path(folder or "results")
    if is_sweep(folder):
        return folder
    if plans := list(folder.glob(f"*/{_PLAN_FILE}")):
        return max(plans, key=lambda plan: plan.stat().st_mtime_ns).parent
    raise InputError(
        f"{folder} holds no sweep. Name a sweep's folder, or start one with 'cate-sweep run', "
        "which makes the folder once it has read the data."
    )

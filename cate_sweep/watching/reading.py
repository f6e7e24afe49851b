"""`status`: reads a run's record, and works out whether the run is still alive."""

import time
from pathlib import Path

from cate_sweep.folders import find_sweep
from cate_sweep.watching.record import FILE, Record
from cate_sweep.watching.text import describe

# A run writes at least every 10 seconds, but a network file system may show an old file for a minute.
_SILENT_SECONDS = 120


class Status(Record):
    """How far a sweep is. `print` shows it as `cate-sweep status` does."""

    folder: Path

    def __str__(self) -> str:
        return describe(self, self.folder)


def status(folder: str | Path | None = None) -> Status:
    """Returns how far a sweep is, whether it is running or has ended, on this machine or on another.

    Args:
        folder: A sweep's folder, or a folder of sweeps, of which the newest is taken. By default, `results/`.

    Returns:
        Its `state` is "running", "finished", "stopped" or "killed". `planned`, `done`, `diverged` and `failed` count
        trials, and `seconds_left` is None where it is not known.

    Example:
        print(cate_sweep.status("results/ablation"))
    """
    folder = find_sweep(folder)
    record = _read(folder)
    if record.state == "running" and _has_died(record):
        record = _read(folder)  # It may have ended in good order since the first reading.
        if record.state == "running" and _has_died(record):
            record.state, record.seconds_left, record.packs_running, record.packs = "killed", None, 0, []
    return Status(**dict(record), folder=folder)


def _has_died(record: Record) -> bool:
    return bool(record.process and record.process.is_gone) or time.time() - (record.updated or 0) > _SILENT_SECONDS


def _read(folder: Path) -> Record:
    """Returns the record that the latest run wrote. Where there is none that can be read, it counts the rows."""
    try:
        return Record.from_json((folder / FILE).read_text(encoding="utf-8"))
    except OSError, ValueError:
        return _count_rows(folder)


def _count_rows(folder: Path) -> Record:
    from cate_sweep.store import Results  # which loads pandas

    results = Results(folder)
    manifest, members = results.plan.manifest, results.plan.members
    states = results.table("trials", ["status"])["status"].to_pylist()
    planned = len(members["trial_id"].unique())
    decided = set(members.filter(members["chosen"])["study"].to_pylist())
    is_searching = any(study.sampler != "grid" and study.name not in decided for study in manifest.studies)
    return Record(
        name=manifest.name,
        simulated=manifest.simulated,
        state="stopped" if is_searching or len(states) < planned else "finished",
        planned=planned,
        done=len(states),
        diverged=states.count("diverged"),
        is_searching=is_searching,
    )

"""What a run does to a folder that already holds a sweep: what it refuses, what it archives, and what it says."""

import logging
import shlex
from pathlib import Path

from cate_sweep.errors import InputError
from cate_sweep.execution.request import RunRequest
from cate_sweep.files import atomic
from cate_sweep.folders import is_sweep
from cate_sweep.planning.identity import ENGINE_REVISION
from cate_sweep.planning.plan import Plan
from cate_sweep.space import yaml_text
from cate_sweep.store import Store
from cate_sweep.store.format import REPORT_FILES, SPACE_FILE, TENSORBOARD_FOLDER
from cate_sweep.store.lookup import earlier_plan
from cate_sweep.text import counted

log = logging.getLogger(__name__)


def check_folder(folder: Path, plan: Plan, is_demo: bool) -> None:
    """Raises `InputError` if a run would overwrite a user's file, or put a demo and real results in one folder."""
    if (folder / SPACE_FILE).exists() and not is_sweep(folder):
        raise InputError(f"{folder} has a {SPACE_FILE} that this run would overwrite. Choose another --out.")
    if not (earlier := earlier_plan(folder)):
        return
    if earlier.manifest.simulated and not plan.simulated:
        held, new = "results on simulated data", "is on real data"
    elif plan.simulated and not earlier.manifest.simulated:
        held, new = "results on real data", "is on simulated data"
    elif is_demo and not earlier.manifest.name.endswith("-demo"):
        held, new = "the results of a full sweep", "is a demo"
    elif earlier.manifest.name.endswith("-demo") and not plan.space.name.endswith("-demo"):
        held, new = "a demo", "is a full sweep"
    else:
        return
    raise InputError(f"{folder} holds {held}, and this run {new}. Keep them apart: name a new folder with --out.")


class Replacement:
    """What a plan replaces in its folder: an earlier search space, finished trials that it lacks, and a report.

    Args:
        request: The run. Its folder need not exist.
        plan: The new plan, with its searches replayed.
        finished: The ids of the trials whose rows are in the folder.
        trains: Whether the run has trials to train.
    """

    def __init__(self, request: RunRequest, plan: Plan, finished: set[str], trains: bool) -> None:
        self._folder = folder = request.folder
        self._request, self._plan, self._space = request, plan, _space_text(plan).encode()
        earlier, space_file = earlier_plan(folder), folder / SPACE_FILE
        before = set(earlier.members["trial_id"].to_pylist()) if earlier else set()
        self._space_differs = space_file.exists() and space_file.read_bytes() != self._space
        # A search that waits for a trial which failed last time has not yet come to the later rounds that it ran.
        is_catching_up = plan.is_searching and not self._space_differs and (before - finished) & plan.trials.keys()
        self._displaced = set() if is_catching_up else (before & finished) - plan.trials.keys()
        self._engine_differs = earlier is not None and earlier.manifest.engine_revision != ENGINE_REVISION
        has_report = space_file.exists() and any((folder / name).exists() for name in REPORT_FILES)
        self._outdates_report = has_report and bool(trains or self._displaced or self._space_differs)

    def describe(self) -> list[str]:
        """Returns a dry run's lines on what the run would archive."""
        archive, lines = self._folder / "archive", []
        if self._displaced:
            lines.append(f"{self._count} would move to {archive}, since this sweep does not include them")
        if self._outdates_report:
            lines.append(f"The report would be out of date, and would move to {archive}")
        return lines

    def carry_out(self, store: Store) -> None:
        """Archives what is replaced and says so, and then stores the new plan and search space."""
        if self._displaced or self._space_differs or self._outdates_report:
            curves = [TENSORBOARD_FOLDER] if self._displaced and not self._request.tensorboard else []
            kept = store.archive_sweep(self._displaced, [*REPORT_FILES, *curves])
            if self._displaced:
                log.warning("%s", self._ways_back(kept))
            if self._outdates_report:
                command = _command("report", self._folder)
                log.info("The report is out of date, so it moved to %s. For a new one: %s", kept, command)
        store.write_plan(self._plan.stored())
        with atomic(self._folder / SPACE_FILE) as draft:
            draft.write_bytes(self._space)

    @property
    def _count(self) -> str:
        return counted(len(self._displaced), "finished trial")

    def _ways_back(self, kept: Path) -> str:
        """Says which trials were archived, and how to see them and to get them back."""
        lines = [
            f"{self._folder} held {self._count} that this sweep does not include. The earlier sweep is now in {kept}.",
            f"  To see it: {_command('summarize', kept)}",
        ]
        if self._engine_differs:
            return "\n".join(lines)
        # A user who runs the folder's own file may have edited it, and then the archive holds the edited one.
        runs_own_file = Path(self._request.name).resolve() == (self._folder / SPACE_FILE).resolve()
        if self._space_differs and not runs_own_file:
            lines.append(f"  To bring it back: {_command('run', kept / SPACE_FILE, '--out', self._folder)}")
            lines.append("  To keep two sweeps side by side, give each its own 'name' or --out.")
        else:
            lines.append(
                "  To bring it back, undo your change to the data, the code or the search space, and run again."
            )
        return "\n".join(lines)


def _space_text(plan: Plan) -> str:
    """Returns the search space as YAML, with the parameters that all configs share under `params`."""
    return yaml_text.dump(plan.space.model_copy(update={"params": plan.configs.shared_params()}).document())


def _command(*words: object) -> str:
    return shlex.join(["cate-sweep", *map(str, words)])

"""Finds a trial's rows, which may lie under `parts/`, in the merged files or under `archive/`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cate_sweep.folders import is_sweep
from cate_sweep.store.format import SCHEMAS, Damaged, Kind, concatenate, file_of, is_sound, reader
from cate_sweep.store.manifest import StoredPlan

_FEW_ROWS = 10_000  # threads only slow down reading a small part


def parts(folder: Path) -> list[Path]:
    """Returns the completely written folders within `parts/` or `archive/`, newest first."""
    return sorted(folder.glob("[0-9]*"), reverse=True)


def sources(sweep: Path) -> list[Path]:
    """Returns the folders that hold result files. A trial is read from the first of them that has it.

    An archived sweep holds only the rows that its successor lacked, and finds the others in the sweep around it.
    """
    own, above = [*parts(sweep / "parts"), sweep, *parts(sweep / "archive")], sweep.resolve().parent
    is_archived = above.name == "archive" and is_sweep(above.parent)
    return [*own, *sources(above.parent)] if is_archived else own


def files(folders: Sequence[Path], kind: Kind) -> list[Path]:
    """Returns the files of one kind that exist in these folders."""
    return [path for folder in folders if (path := file_of(folder, kind)).exists()]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns Arrow's errors on reading a file into a `Damaged` error that names it."""
    try:
        yield
    except FileNotFoundError, PermissionError:
        raise
    except (pa.ArrowInvalid, OSError) as error:
        raise Damaged(path) from error


def scan(paths: Sequence[Path], wanted: set[str], columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """Yields the rows of the wanted trials, a row group at a time. Each trial's come from its first file only."""
    missing = set(wanted)
    for path in paths:
        if not missing:
            return
        found: set[str] = set()
        with reading(path), reader(path) as file:
            for group in range(file.num_row_groups):
                table = file.read_row_group(group, columns, use_threads=file.metadata.num_rows > _FEW_ROWS)
                present = pc.unique(table["trial_id"]).to_pylist()
                keep = missing.intersection(present)
                found |= keep
                if len(keep) == len(present):
                    yield table
                elif keep:
                    yield table.filter(pc.is_in(table["trial_id"], pa.array(keep)))
        missing -= found


def trial_ids(path: Path) -> set[str]:
    """Returns the ids of the trials that have rows in a file."""
    with reading(path), reader(path) as file:
        groups = (file.read_row_group(group, ["trial_id"]) for group in range(file.num_row_groups))
        return {trial for group in groups for trial in pc.unique(group["trial_id"]).to_pylist()}


def gather(paths: Sequence[Path], kind: Kind, wanted: set[str], columns: Sequence[str] | None = None) -> pa.Table:
    """Returns the rows that `scan` yields as one table, which has the kind's columns even if it is empty."""
    empty = SCHEMAS[kind].empty_table()
    if columns is not None:
        columns = list(dict.fromkeys(["trial_id", *columns]))
        empty = empty.select([name for name in columns if name in empty.column_names])
    return concatenate([empty, *scan(paths, wanted, columns)])


def earlier_plan(folder: Path) -> StoredPlan | None:
    """Returns the plan of the folder's last run, or None if it has none that can be read."""
    path = file_of(folder, "plan")
    try:
        return StoredPlan.read(path) if path.exists() and is_sound(path) else None
    except Damaged:
        return None


def finished_trials(folder: Path) -> set[str]:
    """Returns the ids of the trials that have all of their rows in a sweep's folder."""
    return complete_trials(sources(folder))


def validation_scores(folder: Path, trials: set[str], column: str = "validation_score") -> dict[str, float | None]:
    """Returns the stored validation score of each of these trials, which is None where it has none."""
    table = gather(files(sources(folder), "trials"), "trials", trials, [column])
    return {row["trial_id"]: row.get(column) for row in table.to_pylist()}


def complete_trials(folders: Sequence[Path]) -> set[str]:
    """Returns the trials that have a row, their epochs and, unless they diverged, their predictions."""
    ids = {kind: ids_in(folders, kind) for kind in SCHEMAS}
    unscored = ids["trials"] - ids["predictions"]
    status = gather(files(folders, "trials"), "trials", unscored, ["status"])
    diverged = set(status.filter(pc.equal(status["status"], "diverged"))["trial_id"].to_pylist())
    return ids["trials"] & ids["epochs"] & (ids["predictions"] | diverged)


def ids_in(folders: Sequence[Path], kind: Kind = "trials") -> set[str]:
    """Returns the ids of the trials that have rows of this kind in any of the folders."""
    return set().union(*map(trial_ids, files(folders, kind)))

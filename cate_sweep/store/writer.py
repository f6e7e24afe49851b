"""Writes a sweep's folder. After a crash at any point, each finished trial can still be read, exactly once."""

import logging
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Self

import pyarrow as pa
from filelock import FileLock, Timeout

from cate_sweep.errors import InputError
from cate_sweep.files import DRAFT, atomic, remove
from cate_sweep.folders import is_sweep
from cate_sweep.store import lookup
from cate_sweep.store.format import (
    ADDED_COLUMNS,
    SCHEMAS,
    SPACE_FILE,
    Kind,
    concatenate,
    file_of,
    is_sound,
    reader,
    writer,
)
from cate_sweep.store.manifest import StoredPlan

log = logging.getLogger(__name__)

_GROUP_ROWS = 500_000


class Store:
    """Writes a sweep's folder, which it locks against other runs while its `with` block lasts.

    Each pack's rows go into a new folder under `parts/`, and `merge` joins those into the main files at the end.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = FileLock(folder / ".lock", blocking=False)
        self._sound: set[tuple[Path, int]] = set()

    def __enter__(self) -> Self:
        """Creates and locks the folder, and deletes leftover drafts. Raises `InputError` if another run has it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"{self.folder} is in use by another run. Wait for it, or choose another --out.") from None
        for pattern in f"{DRAFT}*", f"*/{DRAFT}*":
            for draft in self.folder.glob(pattern):
                remove(draft)
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def finished(self) -> set[str]:
        """Returns the ids of the finished trials, after checking each new file and moving damaged ones away."""
        for kind in SCHEMAS:
            for path in lookup.files(lookup.sources(self.folder), kind):
                if (state := (path, path.stat().st_ctime_ns)) in self._sound or is_sound(path):
                    self._sound.add(state)
                else:
                    self._set_aside(path)
        return lookup.finished_trials(self.folder)

    def _set_aside(self, path: Path) -> None:
        """Moves a damaged file into `damaged/`, and warns the user."""
        kept = self.folder / "damaged" / f"{time.time_ns()}-{path.name}"
        kept.parent.mkdir(exist_ok=True)
        path.rename(kept)
        log.warning("%s is damaged, and was moved to %s. A run trains the trials that now lack rows.", path, kept)

    def write_plan(self, plan: StoredPlan) -> None:
        """Replaces the folder's plan."""
        plan.write(file_of(self.folder, "plan"))

    def archive_sweep(self, trials: set[str], moved: Iterable[str]) -> Path:
        """Returns a new folder under `archive/` with the plan, the search space, these trials and the moved files."""
        kept = self._archive(trials, [*self.folder.glob("plan.parquet"), *self.folder.glob(SPACE_FILE)])
        for name in moved:
            with suppress(FileNotFoundError):
                (self.folder / name).rename(kept / name)
        return kept

    def keep_code(self, version: str, texts: Mapping[str, bytes]) -> None:
        """Keeps a copy of a user's files, by their paths, in `code/<version>/`. Nothing runs it unless asked to."""
        if not (folder := self.folder / "code" / version).exists():
            with atomic(folder) as draft:
                for name, text in texts.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).write_bytes(text)

    def add(self, tables: Mapping[Kind, pa.Table]) -> None:
        """Stores one pack's results, either all of them or none."""
        with atomic(self.folder / "parts" / str(time.time_ns())) as draft:
            draft.mkdir()
            for kind, table in tables.items():
                _write(file_of(draft, kind), table.schema, [table])

    def merge(self, plan: StoredPlan) -> None:
        """Brings the plan's finished trials into the folder's own files, and all others into the archive."""
        wanted = set(plan.members["trial_id"].to_pylist()) & self.finished()
        parts = lookup.parts(self.folder / "parts")
        whole_sweeps = [each for each in lookup.parts(self.folder / "archive") if is_sweep(each)]
        if others := lookup.ids_in([*parts, self.folder]) - wanted - lookup.complete_trials(whole_sweeps):
            self._archive(others)
        if not parts and self._is_merged(plan, wanted):
            return
        for kind in reversed(SCHEMAS):  # trials go last, so that a row there always has its epochs and predictions
            with atomic(file_of(self.folder, kind)) as draft:
                self._copy(kind, wanted, draft, plan.relabel)
        for part in parts:
            remove(part.rename(part.with_name(DRAFT + part.name)))

    def _is_merged(self, plan: StoredPlan, wanted: set[str]) -> bool:
        """Whether the main files already hold exactly the wanted trials, under the plan's names."""
        if not all(file_of(self.folder, kind).exists() for kind in SCHEMAS):
            return False
        if any(lookup.trial_ids(file_of(self.folder, kind)) != wanted for kind in ("trials", "epochs")):
            return False
        names = lookup.gather([file_of(self.folder, "trials")], "trials", wanted, plan.labels)
        return plan.relabel(names).to_pydict() == names.to_pydict() and wanted <= lookup.complete_trials([self.folder])

    def _archive(self, trials: set[str], files: Sequence[Path] = ()) -> Path:
        """Copies the rows of these trials, and any other files, into a new folder under `archive/`, and returns it."""
        with atomic(kept := self.folder / "archive" / str(time.time_ns())) as draft:
            draft.mkdir()
            for kind in SCHEMAS if trials else ():
                self._copy(kind, trials, file_of(draft, kind), lambda table: table)
            for file in files:
                shutil.copyfile(file, draft / file.name)
        return kept

    def _copy(self, kind: Kind, trials: set[str], path: Path, relabel: Callable[[pa.Table], pa.Table]) -> None:
        """Writes one kind of rows of these trials to `path`, from wherever in the folder they lie."""
        paths = lookup.files(lookup.sources(self.folder), kind)
        if kind == "trials":
            table = relabel(lookup.gather(paths, kind, trials))
            unused = [name for name in table.column_names if table[name].null_count == len(table)]
            table = table.drop_columns(
                [name for name in unused if name not in [*SCHEMAS[kind].names, *ADDED_COLUMNS.names]]
            )
            _write(path, table.schema, [table.sort_by([(name, "ascending") for name in _TRIAL_ORDER])])
        else:  # these are streamed, since predictions can outgrow memory
            schema = reduce(_widen, paths, SCHEMAS[kind])
            _write(path, schema, lookup.scan(paths, trials))


_TRIAL_ORDER = ("task", "subject", "session", "seed", "trial_id")


def _widen(schema: pa.Schema, path: Path) -> pa.Schema:
    """Returns the schema, extended by the columns of a file."""
    with lookup.reading(path), reader(path) as file:
        return concatenate([schema.empty_table(), file.schema_arrow.empty_table()]).schema


def _write(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Writes the tables under one schema, gathering small ones into row groups of a useful size."""
    with writer(path, schema) as out:
        waiting, rows = [schema.empty_table()], 0
        for table in tables:
            waiting.append(table)
            rows += len(table)
            if rows >= _GROUP_ROWS:
                out.write_table(concatenate(waiting))
                waiting, rows = waiting[:1], 0
        if rows:
            out.write_table(concatenate(waiting))

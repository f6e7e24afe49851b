"""Finding a trial's rows, which may lie in a part, in the merged files or in the archive."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cate_sweep.store.format import SCHEMAS, Damaged, Kind, file_of, reader

_FEW_ROWS = 10_000  # threads only slow down reading a small part


def parts(folder: Path) -> list[Path]:
    """The finished parts in a folder, newest first."""
    return sorted(folder.glob("[0-9]*"), reverse=True)


def sources(sweep: Path) -> list[Path]:
    """Folders that hold result files. The first one that has a trial speaks for it."""
    return [*parts(sweep / "parts"), sweep, *parts(sweep / "archive")]


def files(folders: Sequence[Path], kind: Kind) -> list[Path]:
    return [path for folder in folders if (path := file_of(folder, kind)).exists()]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowInvalid, OSError) as error:
        raise Damaged(path) from error


def scan(paths: Sequence[Path], wanted: set[str], columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """The rows of the wanted trials, each trial's from one file only, a row group at a time."""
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
    with reading(path), reader(path) as file:
        groups = (file.read_row_group(group, ["trial_id"]) for group in range(file.num_row_groups))
        return {trial for group in groups for trial in pc.unique(group["trial_id"]).to_pylist()}


def gather(paths: Sequence[Path], kind: Kind, wanted: set[str], columns: Sequence[str] | None = None) -> pa.Table:
    empty = SCHEMAS[kind].empty_table()
    if columns is not None:
        columns = list(dict.fromkeys(["trial_id", *columns]))
        empty = empty.select([name for name in columns if name in empty.column_names])
    return pa.concat_tables([empty, *scan(paths, wanted, columns)], promote_options="permissive")

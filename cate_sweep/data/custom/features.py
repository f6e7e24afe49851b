"""`features: TABLE`: a table with one row for each window, as text, an Excel workbook or Parquet."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from cate_sweep.data.assemble import corpus_of_clips
from cate_sweep.data.cache import cached
from cate_sweep.data.corpus import Corpus
from cate_sweep.data.custom.clips import Rows, clips_of
from cate_sweep.data.custom.feature_columns import feature_columns
from cate_sweep.data.dataset import Dataset, ReadRequest
from cate_sweep.data.formats.table import Table, open_table
from cate_sweep.errors import InputError, suggest

PARQUET_SUFFIXES = (".parquet", ".pq")
MAX_VALUES = 5 * 10**8  # ten times SEED's
_ROLES = ("subject", "session", "clip", "label", "window")
_LARGEST = float(np.finfo(np.float32).max)


class FeatureTable(Dataset):
    """A table with a `subject` column and features, and optionally `label`, `session`, `clip` and `window`."""

    features: Path
    ignore: tuple[str, ...] = ()  # These columns are not features.
    clips: Literal["rows", "runs"] | None = None  # in place of a `clip` column: each row, or each run of one label

    def read(self, request: ReadRequest) -> list[Corpus]:
        return cached(_read, self.features, True, self.ignore, self.clips)


def read_unlabelled_table(path: Path, channels: tuple[str, ...]) -> list[Corpus]:
    """Reads a table to predict from. It needs only the features of these channels, and its labels are not read."""
    return cached(_read, path, False, (), None, channels)


def _read(
    path: Path, labelled: bool, ignore: tuple[str, ...], clip_rule: str | None, needed: tuple[str, ...] = ()
) -> list[Corpus]:
    """Returns a corpus for each session of each subject. Raises an InputError for a faulty column or cell.

    Without `labelled`, the table is one to predict from: it needs no subject, and `needed` are the model's channels.
    """
    is_parquet = path.suffix.lower() in PARQUET_SUFFIXES
    table = _open_parquet(path) if is_parquet else _open_text(path, labelled, needed)
    ignored = [name.strip().lower() for name in ignore]
    if labelled:
        if unknown := [name for name in ignored if name not in table.header]:
            raise InputError(f"{path}: has no column '{unknown[0]}' to ignore. {suggest(unknown[0], table.header)}")
        roles = table.columns(_ROLES, ignored)
        if "subject" not in roles:
            raise InputError(f"{path}: has no column 'subject'. Add one, even for a single subject.")
        if clip_rule and "clip" in roles:
            raise InputError(f"{path}: has a 'clip' column, so 'clips: {clip_rule}' does not apply. Remove that key.")
    else:
        roles = {role: table.header.index(role) for role in _ROLES if role in table.header and role != "label"}
        if {name.lower() for name in needed} <= set(table.header):  # plain features, among whatever else
            ignored = [name for name in table.header if name.upper() not in needed]
    channels, bands, columns, notes = feature_columns(path, table.header, [*_ROLES, *ignored])
    rows, x = _parquet_values(table, roles, columns) if is_parquet else _text_values(table, roles, columns)
    if not rows:
        raise InputError(f"{path}: has no rows below its header. Add one for each window.")
    if len(faults := np.argwhere(~(np.abs(x) <= _LARGEST))):
        row, column = faults[0]
        cause = f"'{table.header[columns[column]]}' is empty, NaN or infinite. Mend it, or remove the row."
        raise table.fault(rows[row][0], cause)
    x = x.astype(np.float32).reshape(len(x), len(channels), len(bands))
    sessions, parts = clips_of(table, rows, clip_rule), []
    for (subject, session), clips in sessions.items():
        labels = [rows[clip[0]][1].get("label", "") for clip in clips]
        name = f"{path}, subject {subject}, session {session}"
        part = corpus_of_clips(name, [x[clip] for clip in clips], labels, subject, session, channels, bands)
        parts.append(replace(part, clips_known="clip" in roles or clip_rule is not None))
    return [replace(parts[0], notes=tuple(notes) if labelled else ()), *parts[1:]]


def _open_text(path: Path, labelled: bool, needed: tuple[str, ...]) -> Table:
    """Opens a text table or workbook at its header: the row with `subject` or, if unlabelled, with feature names."""

    def is_header(names: list[str]) -> bool:
        if labelled:
            return "subject" in names and sum(map(bool, names)) > 1
        features = [
            name
            for name in names
            if (re.search(r"\w[\s._-]\w", name) or name.upper() in needed) and not re.search("[,;\t|]", name)
        ]
        return len(features) >= min(2, len(needed) or 2)

    return open_table(path, is_header, "subject, label and features such as Fp1_alpha")


def _open_parquet(path: Path) -> Table:
    """Returns a table with only the file's header, and no rows. Raises an InputError if it has too many values."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        _refuse_excess(path, file.metadata.num_rows * file.metadata.num_columns)
        return Table(path, [name.strip().lower() for name in file.schema_arrow.names], iter(()))


def _parquet_values(table: Table, roles: dict[str, int], columns: list[int]) -> tuple[Rows, np.ndarray]:
    """Returns each row's number and cells in the `roles` columns, and the features. Empty rows are skipped.

    Raises an InputError if a column of features does not hold numbers.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    data = pq.ParquetFile(table.path).read()
    x = np.empty((len(data), len(columns)), order="F")
    for place, column in enumerate(columns):
        try:
            x[:, place] = data[column].cast(pa.float64()).to_numpy()
        except pa.ArrowException as error:
            raise InputError(
                f"{table.path}: the column '{table.header[column]}' does not hold numbers. "
                "Mend it, or list it under 'ignore'."
            ) from error
    texts = [data[column].cast(pa.string()).fill_null("").to_pylist() for column in roles.values()]
    places, rows = {role: place for place, role in enumerate(roles)}, []
    for number, (is_empty, *cells) in enumerate(zip(np.ravel(np.isnan(x).all(axis=1)), *texts, strict=True), 1):
        if any(cells) or not is_empty:
            rows.append((number, table.cells(number, cells, places)))
    return rows, x[[number - 1 for number, _ in rows]]


def _text_values(table: Table, roles: dict[str, int], columns: list[int]) -> tuple[Rows, np.ndarray]:
    """Returns each row's number and cells in the `roles` columns, and the features as (rows, columns)."""
    rows: Rows = []
    values, marks = [], dict[str, int]()
    for number, cells in table.rows:
        rows.append((number, table.cells(number, cells, roles)))
        _refuse_excess(table.path, len(rows) * len(columns))
        values.append(_parse(table, number, columns, [cells[index] for index in columns], marks))
    return rows, np.array(values)


def _parse(table: Table, number: int, columns: list[int], cells: list[str], marks: dict[str, int]) -> np.ndarray:
    """Returns one row's features. `marks` keeps the first row in which each decimal mark was seen.

    Raises an InputError for a cell that is not a number, or if the table mixes decimal points and commas.
    """
    text = "\0".join(cells)
    for mark in (mark for mark in ".," if mark in text):
        marks.setdefault(mark, number)
    if len(marks) > 1:
        raise table.fault(
            number,
            f"numbers have both points (row {marks['.']}) and commas (row {marks[',']}), so 1,234 could mean two "
            "things. Use one decimal mark, and no thousands separator.",
        )
    with suppress(ValueError):
        return np.array(_normalise_number(text).split("\0"), dtype=float).reshape(len(cells))
    column, cell = next((column, cell) for column, cell in zip(columns, cells, strict=True) if not _is_number(cell))
    found = f"{cell[:40]!r}, not a number" if cell.strip() else "empty"
    way_on = "Mend it, remove the row, or list the column under 'ignore'."
    raise table.fault(number, f"'{table.header[column]}' is {found}. {way_on}")


def _is_number(cell: str) -> bool:
    with suppress(ValueError):
        float(_normalise_number(cell))
        return True
    return False


def _normalise_number(text: str) -> str:
    """Replaces decimal commas and typographic minus signs with those that `float` reads."""
    return text.replace(",", ".").replace("−", "-")


def _refuse_excess(path: Path, values: int) -> None:
    """Raises an InputError if a table has more than `MAX_VALUES` values."""
    if values > MAX_VALUES:
        raise InputError(f"{path}: has over {MAX_VALUES:,} values. Use longer windows or fewer subjects.")

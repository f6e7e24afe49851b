"""`recordings: TABLE`: a table that lists files of raw EEG."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from pydantic import Field

from cate_sweep.data.dataset import RawDataset, ReadRequest
from cate_sweep.data.disk import reading
from cate_sweep.data.formats.files import read_files
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.data.formats.table import Table, open_table
from cate_sweep.data.recording import Recording
from cate_sweep.data.sessions import Session, parse_session
from cate_sweep.data.units import parse_unit
from cate_sweep.errors import InputError

MAX_RECORDINGS = 100_000


class FileDataset(RawDataset):
    """A dataset of recordings in files, with the keys that say how to read each."""

    stim_channel: str | None = None  # This channel holds the triggers. It is needed where its name is unusual.
    eeg_channels: tuple[str, ...] | None = Field(None, min_length=1)  # the scalp channels, where names do not tell
    sfreq: float | None = Field(None, gt=0)  # This is the sampling rate of a headset's text export.

    @property
    def file_options(self) -> FileOptions:
        return FileOptions(self.units, self.stim_channel, self.eeg_channels, self.sfreq)


class RecordingsTable(FileDataset):
    """A table with the columns `file` and `subject`, and optionally `session`, `label` and `units`."""

    lists_each_file = True

    recordings: Path

    def read(self, request: ReadRequest) -> Iterator[Recording]:
        with reading(self.recordings):
            rows = _read_table(self.recordings)
        wanted = request.choose(row.session for row in rows)
        rows = [row for row in rows if row.session in wanted]
        files = [(row.path, self.file_options._replace(units=row.units or self.units), None) for row in rows]
        for row, recording in zip(rows, read_files(files), strict=True):
            yield replace(recording, subject=row.subject, session=row.session, label=row.label)


@dataclass(frozen=True)
class _Row:
    """One row of the table."""

    path: Path
    subject: str
    session: Session
    label: str
    units: str | None


def _read_table(path: Path) -> list[_Row]:
    """Returns the table's rows, with paths resolved from its folder.

    Raises an InputError if it is empty or too long, if a file is missing or listed twice, or for a faulty cell.
    """
    table = open_table(path, lambda header: {"file", "subject"} <= set(header), "'file' and 'subject'")
    columns = table.columns(("file", "subject", "session", "label", "units"))
    units_column = columns.pop("units", None)  # Unlike the other columns, it may have empty cells.
    lines = list(islice(table.rows, MAX_RECORDINGS + 1))
    if len(lines) > MAX_RECORDINGS:
        raise InputError(f"{path}: lists over {MAX_RECORDINGS:,} recordings. Split it into several datasets.")
    if not lines:
        raise InputError(f"{path}: lists no recordings. Add a row for each file.")
    if "label" in columns and not any(cells[columns["label"]].strip() for _, cells in lines):
        del columns["label"]
    rows: dict[int, _Row] = {}
    rows_by_file: dict[Path, int] = {}
    for number, cells in lines:
        named = table.cells(number, cells, columns)
        file = path.absolute().parent / Path(named["file"].replace("\\", "/")).expanduser()
        if not file.exists():
            raise table.fault(number, f"there is no file {file}. Paths are relative to the table's folder.")
        if (first := rows_by_file.setdefault(file.resolve(), number)) != number:
            raise table.fault(number, f"{named['file']} is already listed in row {first}. List each recording once.")
        units = None if units_column is None else _units(table, number, cells[units_column])
        rows[number] = _Row(
            file, named["subject"], parse_session(named.get("session", 1)), named.get("label", ""), units
        )
    for column in ("subject", "session", "label"):
        table.refuse_lookalikes(column, {str(getattr(row, column)): number for number, row in reversed(rows.items())})
    return list(rows.values())


def _units(table: Table, number: int, cell: str) -> str | None:
    """Returns the unit in a cell of row `number`, or None if it is empty. Raises an InputError if it is unknown."""
    try:
        return parse_unit(cell) if cell.strip() else None
    except ValueError as error:
        raise table.fault(number, f"'units' {error}.") from None

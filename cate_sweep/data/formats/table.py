"""Tables as people and spreadsheets save them: delimited text, and Excel workbooks."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from cate_sweep.errors import InputError

MAX_BYTES = 2**31
# A name has at most this many characters, since a column of text takes the room of its longest cell on every row.
MAX_CELL = 1000
_FORMULA_ERRORS = "#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"
MISSING = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "<NA>", *_FORMULA_ERRORS}  # as R, BIDS, pandas and Excel write it
_TITLE_LINES = 50
_ALIASES = {"trial": "clip", "class": "label", "labels": "label", "participant": "subject"}


@dataclass(frozen=True)
class Table:
    """An open table, whose rows can be read once."""

    path: Path
    header: list[str]  # stripped, and in lower case
    rows: Iterator[tuple[int, list[str]]]  # each with the number that a spreadsheet shows
    header_row: int = 1
    separator: str = ","

    def columns(self, known: Sequence[str], ignored: Collection[str] = ()) -> dict[str, int]:
        """Returns the index of each known column that is present and not ignored.

        Raises an InputError if one is repeated, or if another column looks like a misspelling of a missing one.
        """
        absent = [name for name in known if name not in self.header]
        for name in (name for name in self.header if name not in ignored):
            if name in known and self.header.count(name) > 1:
                raise InputError(f"{self.path}: has two columns named '{name}'. Remove one.")
            stem = re.sub(r"[\s_-]*(id|no|nr|number|name|index)$", "", name)
            if name not in known and (near := get_close_matches(_ALIASES.get(stem, stem), absent, 1, 0.8)):
                raise InputError(
                    f"{self.path}: has a column '{name}' but none named '{near[0]}'. "
                    "Rename it if that is what it means, or else remove it."
                )
        return {name: self.header.index(name) for name in known if name not in absent and name not in ignored}

    def fault(self, row: int, cause: str) -> InputError:
        """Returns the error for something that is wrong in one row."""
        return InputError(f"{self.path}, row {row}: {cause}")

    def cells(self, row: int, cells: Sequence[str], columns: dict[str, int]) -> dict[str, str]:
        """Returns a row's cells in these columns, by name.

        Raises an InputError if one is empty or too long, or has control characters.
        """
        named = {name: cells[index].strip() for name, index in columns.items()}
        for name, cell in named.items():
            if not cell or cell in MISSING:
                raise self.fault(row, f"'{name}' is {cell or 'empty'}. Fill it in, or remove the row.")
            if len(cell) > MAX_CELL or re.search(r"[\x00-\x1f\x7f]", cell):
                cause = f"'{name}' has a line break, a control character or over {MAX_CELL} characters."
                raise self.fault(row, f"{cause} Retype it, and check its quotes.")
        # Accents can be spelled in two ways. A file's name must stay as the file system has it.
        return {name: cell if name == "file" else normalize("NFC", cell) for name, cell in named.items()}

    def refuse_lookalikes(self, column: str, rows: dict[str, int]) -> None:
        """Refuses names that differ only in case, spaces or leading zeros, given the first row of each name.

        "01" and "1" may be one subject or two. If one person counted as two, test data would leak into training.
        """
        seen: dict[str, str] = {}
        for name, row in sorted(rows.items(), key=lambda item: item[1]):
            if (other := seen.setdefault(lookalike_key(name), name)) != name:
                raise self.fault(
                    row,
                    f"the {column} '{name}' looks like '{other}' in row {rows[other]}. "
                    "Spell them the same if they are the same, or else clearly apart.",
                )


def lookalike_key(name: str) -> str:
    """Returns a name without its letter case, spaces, leading zeros and empty decimals."""
    return re.sub(r"(?<![\d.,])0+(?=\d)|[.,]0*$|\s", "", normalize("NFKC", name).casefold())


def open_table(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> Table:
    """Opens a text table or a workbook at the first row that `is_header` accepts. `expected` describes that row.

    Raises an InputError if there is no such row, or if the file is too large or of an unsupported kind.
    """
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{path}: this kind of workbook is not read. Save it as .xlsx, or as 'CSV UTF-8'.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over {MAX_BYTES >> 30} GB, too large for a text table. Split it, or use Parquet.")
    if path.suffix.lower() == ".xlsx":
        return _open_workbook(path, is_header, expected)
    lines = _lines(path)
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for separator in ",;\t|":
            header = [cell.strip().lower() for cell in next(_split([line], separator), [])]
            if is_header(header):
                return Table(path, header, _rows(path, _split(lines, separator), number, header), number, separator)
    raise InputError(
        f"{path}: found no header with the columns {expected}, separated by commas, semicolons or tabs. Add one."
    )


def _open_workbook(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> Table:
    """Opens the one sheet that has such a header. Raises an InputError if none has, or several have."""
    from openpyxl import load_workbook

    tables = {}
    for sheet in load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # some programs write a wrong size, which would cut the sheet short
        rows = (["" if cell is None else str(cell) for cell in row] for row in sheet.iter_rows(values_only=True))
        for number, cells in enumerate(islice(rows, _TITLE_LINES), 1):
            if is_header(header := [cell.strip().lower() for cell in cells]):
                tables[sheet.title] = Table(path, header, _rows(path, rows, number, header), number)
                break
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets {', '.join(tables)} each hold such a table. Join them, or keep only one.")
    if not tables:
        raise InputError(f"{path}: no sheet has a header with the columns {expected}. Add one.")
    return tables.popitem()[1]


def _lines(path: Path) -> Iterator[str]:
    """Yields the lines of a text file. Raises an InputError if it is not UTF-8."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from file
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Yields the cells of each line, with quotes handled as in CSV."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(path: Path, rows: Iterator[list[str]], above: int, header: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yields the number and cells of each row that is not blank, padded to the header's width.

    `above` is the header's row number. Raises an InputError for a row with more cells than the header has names.
    """
    width = max(index for index, name in enumerate(header, 1) if name)
    for number, cells in enumerate(rows, above + 1):
        if any(map(str.strip, cells[width:])):
            raise InputError(
                f"{path}, row {number}: has more cells than the header has names. "
                "Name every column, and put quotes around a value that holds the separator, such as a decimal comma."
            )
        if any(map(str.strip, cells)):
            yield number, cells + [""] * (width - len(cells))

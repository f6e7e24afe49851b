"""Tables as people and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from cate_sweep.errors import InputError

MAX_BYTES = 2**31
MAX_CELL = 1000  # characters in a name; a column of text takes the room of its longest cell on every row
_TITLE_LINES = 50
_MISSING = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"}  # as R, BIDS, Excel and pandas write it
_ALIASES = {"trial": "clip", "class": "label", "labels": "label", "participant": "subject"}


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]  # stripped, and in lower case
    rows: Iterator[tuple[int, list[str]]]  # each with the number that a spreadsheet shows

    def columns(self, known: Sequence[str]) -> dict[str, int]:
        """Where the known columns are. Others are passed over, unless one looks meant as a known one."""
        absent = [name for name in known if name not in self.header]
        for name in self.header:
            if name in known and self.header.count(name) > 1:
                raise InputError(f"{self.path}: has two columns named '{name}'. Remove one.")
            stem = re.sub(r"[\s_-]*(id|no|nr|number|name|index)$", "", name)
            if name not in known and (near := get_close_matches(_ALIASES.get(stem, stem), absent, 1, 0.8)):
                raise InputError(
                    f"{self.path}: has a column '{name}' but none named '{near[0]}'. "
                    "Rename it if that is what it means, or else remove it."
                )
        return {name: self.header.index(name) for name in known if name not in absent}

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, row {row}: {cause}")

    def cells(self, row: int, cells: Sequence[str], columns: dict[str, int]) -> dict[str, str]:
        named = {name: cells[index].strip() for name, index in columns.items()}
        for name, cell in named.items():
            if not cell or cell in _MISSING:
                raise self.fault(row, f"'{name}' is {cell or 'empty'}. Fill it in, or remove the row.")
            if len(cell) > MAX_CELL or re.search(r"[\x00-\x1f\x7f]", cell):
                cause = f"'{name}' has a line break, a control character or over {MAX_CELL} characters."
                raise self.fault(row, f"{cause} Retype it, and check its quotes.")
        # Accents can be spelled in two ways. A file's name must stay as the file system has it.
        return {name: cell if name == "file" else normalize("NFC", cell) for name, cell in named.items()}

    def session(self, row: int, cell: str) -> int:
        if (number := whole_number(cell)) is None:
            raise self.fault(row, f"the session '{cell}' is not a whole number. Number the sessions 1, 2, 3...")
        return number

    def refuse_lookalikes(self, column: str, rows: dict[str, int]) -> None:
        """01 and 1, or Rest and rest, may be one thing or two. As two subjects, one person would be in both sets."""
        seen: dict[str, str] = {}
        for name, row in sorted(rows.items(), key=lambda item: item[1]):
            plain = re.sub(r"(?<![\d.,])0+(?=\d)|[.,]0*$|\s", "", normalize("NFKC", name).casefold())
            if (other := seen.setdefault(plain, name)) != name:
                raise self.fault(
                    row,
                    f"the {column} '{name}' looks like '{other}' in row {rows[other]}. "
                    "Spell them the same if they are the same, or else clearly apart.",
                )


def whole_number(cell: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,15})([.,]0*)?", cell)
    return int(match[1]) if match else None


def open_text(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> Table:
    """The header is the first line that some separator splits into the expected columns."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path}: is a workbook. Save its sheet as 'CSV UTF-8'.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over {MAX_BYTES >> 30} GB, too large for a text table. Split it, or use Parquet.")
    lines = _lines(path)
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for separator in ",;\t|":
            header = [cell.strip().lower() for cell in next(_split([line], separator), [])]
            if is_header(header):
                return Table(path, header, _rows(path, _split(lines, separator), number, header))
    raise InputError(
        f"{path}: found no header with the columns {expected}, separated by commas, semicolons or tabs. Add one."
    )


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from file
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(path: Path, rows: Iterator[list[str]], above: int, header: list[str]) -> Iterator[tuple[int, list[str]]]:
    width = max(index for index, name in enumerate(header, 1) if name)
    for number, cells in enumerate(rows, above + 1):
        if any(map(str.strip, cells[width:])):
            raise InputError(
                f"{path}, row {number}: has more cells than the header has names. "
                "Name every column, and put quotes around a value that holds the separator, such as a decimal comma."
            )
        if any(map(str.strip, cells)):
            yield number, cells + [""] * (width - len(cells))

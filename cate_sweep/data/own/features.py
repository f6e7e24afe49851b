"""A table with one row per window and one column per channel and band, as CSV or Parquet."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from cate_sweep.data.assemble import assign, choose_sessions, combine, part_of, take
from cate_sweep.data.cache import cached
from cate_sweep.data.corpus import BANDS, Corpus, Signal
from cate_sweep.data.own.channels import canonical
from cate_sweep.data.own.clips import Rows, clips_of, refuse_repeats
from cate_sweep.data.own.table import Table, open_text
from cate_sweep.errors import InputError

_PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", *_PARQUET)
MAX_VALUES = 5 * 10**8  # ten times SEED's
_ROLES = ("subject", "session", "clip", "label", "window")
_FEATURE = re.compile(r"([^_].*?)\s*_\s*([^_]+)")
_LARGEST = float(np.finfo(np.float32).max)


def read(
    name: str,
    path: Path,
    sessions: Sequence[int] | None,
    signal: Signal,
    labelled: bool = True,
    clip_rule: str | None = None,
) -> Corpus:
    if signal == "raw":
        raise InputError(f"{path}: holds features, but this method needs raw EEG. Give 'recordings' instead.")
    corpus = replace(cached(_corpus, path, labelled, clip_rule), name=name)
    return take(corpus, np.isin(corpus.session, list(choose_sessions(name, sessions, corpus.sessions))))


def _corpus(path: Path, labelled: bool, clip_rule: str | None) -> Corpus:
    table, numbers = _open_parquet(path) if path.suffix.lower() in _PARQUET else (_open_csv(path, labelled), None)
    roles = table.columns(_ROLES) if labelled else {r: table.header.index(r) for r in _ROLES if r in table.header}
    if labelled and "subject" not in roles:
        raise InputError(f"{path}: has no column 'subject'. Add one, even for a single subject.")
    if not labelled:
        roles.pop("label", None)
    channels, bands, columns = _grid(table)
    rows, x = _values(table, roles, columns, numbers)
    x = x.reshape(len(x), len(channels), len(bands))
    sittings, parts = clips_of(table, rows, clip_rule), []
    for (subject, session), clips in sittings.items():
        labels = [rows[clip[0]][1].get("label", "") for clip in clips]
        part = part_of(path, [x[clip] for clip in clips], labels, session, channels=channels, bands=bands)
        parts.append(assign(part, subject=subject))
    corpus, notes = combine(str(path), parts), []
    if unused := [name for at, name in enumerate(table.header) if name and at not in columns and name not in _ROLES]:
        notes.append(f"{path}: the columns {', '.join(unused[:10])} are not named <channel>_<band>, and are not used.")
    known = "clip" in roles or clip_rule is not None
    if labelled:
        refuse_repeats(table, rows, x, [clip for clips in sittings.values() for clip in clips])
    return replace(corpus, notes=tuple(notes), clips_known=known)


def _open_csv(path: Path, labelled: bool) -> Table:
    def is_header(names: list[str]) -> bool:
        features = [name for name in names if _FEATURE.fullmatch(name) and not re.search(r"[,;\t|]", name)]
        return bool(features) and "subject" in names if labelled else len(features) > 1

    return open_text(path, is_header, "subject, label and <channel>_<band>, such as Fp1_alpha")


def _open_parquet(path: Path) -> tuple[Table, np.ndarray]:
    """The table holds only the cells that are not features. Those come as one array, with NaN for all else."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    _refuse_excess(path, file.metadata.num_rows * file.metadata.num_columns)
    data = file.read()
    header = [name.strip().lower() for name in data.column_names]
    numbers = np.full(data.shape, np.nan, order="F")
    text = {}
    for index, (name, column) in enumerate(zip(header, data.columns, strict=True)):
        if name in _ROLES:
            text[index] = column.cast(pa.string()).fill_null("").to_pylist()
        elif _FEATURE.fullmatch(name):
            try:
                numbers[:, index] = column.cast(pa.float64()).to_numpy()
            except pa.ArrowException as error:
                raise InputError(f"{path}: the column '{name}' does not hold numbers. Mend or remove it.") from error

    def rows() -> Iterator[tuple[int, list[str]]]:
        for row in range(len(numbers)):
            cells = [""] * len(header)
            for index, column in text.items():
                cells[index] = column[row]
            if any(cells) or not np.isnan(numbers[row]).all():
                yield row + 1, cells

    return Table(path, header, rows()), numbers


def _grid(table: Table) -> tuple[tuple[str, ...], tuple[str, ...], list[int]]:
    """The channels, the bands, and their columns in channel-major order."""
    columns: dict[tuple[str, str], int] = {}
    for index, name in enumerate(table.header):
        if (match := _FEATURE.fullmatch(name)) and (
            first := columns.setdefault((canonical(match[1]), match[2]), index)
        ) != index:
            raise InputError(f"{table.path}: the columns '{table.header[first]}' and '{name}' mean the same. Drop one.")
    if not columns:
        raise InputError(f"{table.path}: has no columns named <channel>_<band>, such as Fp1_alpha. Rename them.")
    channels, bands = (tuple(dict.fromkeys(names)) for names in zip(*columns, strict=True))
    if set(channels) <= {band.upper() for band in BANDS}:
        raise InputError(f"{table.path}: its columns are named <band>_<channel>. Name them as in Fp1_alpha.")
    if len(columns) < len(channels) * len(bands):
        odd = min(columns, key=lambda pair: sum(pair[0] == other[0] or pair[1] == other[1] for other in columns))
        lacking = next(f"{channel}_{band}" for channel in channels for band in bands if (channel, band) not in columns)
        raise InputError(
            f"{table.path}: every channel needs the same bands, but there is no '{lacking}'. Add it, or check "
            f"'{table.header[columns[odd]]}': every name with an underscore is read as <channel>_<band>."
        )
    # Wavelets run across the bands, so the known ones go by frequency however the columns are sorted.
    if set(bands) <= set(BANDS):
        bands = tuple(band for band in BANDS if band in bands)
    return channels, bands, [columns[channel, band] for channel in channels for band in bands]


def _values(
    table: Table, roles: dict[str, int], columns: list[int], numbers: np.ndarray | None
) -> tuple[Rows, np.ndarray]:
    rows: Rows = []
    values, marks = [], dict[str, int]()
    for number, cells in table.rows:
        rows.append((number, table.cells(number, cells, roles)))
        _refuse_excess(table.path, len(rows) * len(columns))
        if numbers is None:
            values.append(_parse(table, number, columns, [cells[index] for index in columns], marks))
    if not rows:
        raise InputError(f"{table.path}: has no rows below its header. Add one for each window.")
    x = np.array(values) if numbers is None else numbers[np.ix_([number - 1 for number, _ in rows], columns)]
    if len(faults := np.argwhere(~(np.abs(x) <= _LARGEST))):
        row, column = faults[0]
        cause = f"'{table.header[columns[column]]}' is empty, NaN or infinite. Mend it, or remove the row."
        raise table.fault(rows[row][0], cause)
    return rows, x.astype(np.float32)


def _parse(table: Table, number: int, columns: list[int], cells: list[str], marks: dict[str, int]) -> np.ndarray:
    """`marks` keeps the first row in which each decimal mark was seen."""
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
        return np.array(_plain(text).split("\0"), dtype=float).reshape(len(cells))
    column, cell = next((column, cell) for column, cell in zip(columns, cells, strict=True) if not _is_number(cell))
    found = f"{cell[:40]!r}, not a number" if cell.strip() else "empty"
    raise table.fault(number, f"'{table.header[column]}' is {found}. Mend it, or remove the row.")


def _is_number(cell: str) -> bool:
    with suppress(ValueError):
        float(_plain(cell))
        return True
    return False


def _plain(text: str) -> str:
    return text.replace(",", ".").replace("−", "-")


def _refuse_excess(path: Path, values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(f"{path}: has over {MAX_VALUES:,} values. Use longer windows or fewer subjects.")

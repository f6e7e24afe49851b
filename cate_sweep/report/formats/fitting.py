"""Fitting a table into a width, in characters, without cutting a number."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from rich.cells import cell_len

from cate_sweep.report.document import Group, Row, Table

GAP = 2
INDENT = "  "  # The later lines of a wrapped label are indented, so that they do not look like rows.
_HEADER = 18  # A longer header is wrapped.
_LABEL = 14  # A longer label is wrapped before a table is split.


def fit(table: Table, width: int) -> Iterator[tuple[Table, list[int]]]:
    """Splits a table between columns into as few parts as fit, and yields each part with its columns' widths.

    Every part repeats the label columns.
    """
    n = table.n_labels
    columns = [set(column) for column in zip(*table.rows(), strict=True)]
    widths = [
        max(min(cell_len(name), _HEADER), *map(cell_len, column))
        for name, column in zip(table.header, columns, strict=True)
    ]
    share = max((width - max(widths[n:])) // n - GAP, 1)
    least = [
        min(natural, max(_LABEL, _longest_word(column)), share)
        for natural, column in zip(widths[:n], columns, strict=False)
    ]
    room = width - sum(least) - GAP * (n - 1)
    for numbers in _parts(widths, n, room):
        spare = room - sum(widths[column] + GAP for column in numbers)
        labels = []
        for natural, narrowest in zip(widths, least, strict=False):
            labels.append(min(natural, narrowest + max(spare, 0)))
            spare -= labels[-1] - narrowest
        yield _select(table, numbers), labels + [widths[column] for column in numbers]


def _longest_word(cells: set[str]) -> int:
    """Returns the least width into which these cells wrap without breaking a word."""
    lines = (INDENT + word if place else word for cell in cells for place, word in enumerate(cell.split()))
    return max(map(cell_len, lines), default=1)


def _parts(widths: list[int], first: int, room: int) -> list[list[int]]:
    """Divides the columns from `first` on into the fewest equal runs that each fit into `room`.

    If no division fits, each column is a run of its own.
    """
    columns = range(first, len(widths))
    for n_parts in range(1, len(columns) + 1):
        parts = [part.tolist() for part in np.array_split(columns, n_parts)]
        if all(sum(widths[column] + GAP for column in part) <= room for part in parts):
            break
    return parts


def _select(table: Table, numbers: list[int]) -> Table:
    """Returns the table with its label columns and only these columns of numbers, without rows that are then blank."""

    def part(row: Row) -> Row:
        return row[: table.n_labels] + [row[column] for column in numbers]

    groups = [Group(group.title, list(map(part, group.rows))) for group in table.groups]
    return replace(table, header=part(table.header), groups=groups).without_blanks()

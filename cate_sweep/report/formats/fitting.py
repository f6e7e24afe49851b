"""Fitting a table into a width without cutting a number."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cate_sweep.report.document import Table
from cate_sweep.report.wording import printable

INDENT = "  "  # The later lines of a wrapped label are indented, so that they do not look like rows.
_HEADER = 18  # A header is wrapped if it is wider than this many digits.
_LABEL = 14  # A label that is wider than this many digits is wrapped before a table is split.
_WORDS = re.compile(r".+?(?: +|->|$)")

Part = tuple[Table, list[int]]  # some of a table's columns, and their widths


@dataclass(frozen=True)
class Layout:
    """How a format sets tables, in its own unit of length.

    Attributes:
        measure: Returns the width of a text.
        gap: The space between two columns.
    """

    measure: Callable[[str], int]
    gap: int

    def fit(self, table: Table, width: int) -> list[Part]:
        """Splits a table between columns into as few parts as fit. Every part repeats the label columns."""
        n, digit = table.n_labels, self.measure("0")
        columns = [set(column) for column in zip(*table.rows(), strict=True)]
        cells = [max(map(self.measure, column)) for column in columns]
        wanted = [
            max(own, min(self.measure(name), _HEADER * digit)) for name, own in zip(table.header, cells, strict=True)
        ]
        least = [
            max(own, min(self._longest_word(name), _HEADER * digit))
            for name, own in zip(table.header, cells, strict=True)
        ]
        share = max((width - max(least[n:])) // n - self.gap, digit)
        for place in range(n):
            longest = max(self._longest_word(text, INDENT) for text in columns[place])
            least[place] = min(wanted[place], max(_LABEL * digit, longest), share)

        parts = []
        for numbers in self._runs(least, n, width):
            kept = [*range(n), *numbers]
            widths = [least[place] for place in kept]
            for place in range(n):  # The spare room goes first to the labels, and then to all the headers or none.
                widths[place] = min(wanted[place], widths[place] + max(width - self.total(widths), 0))
            if self.total(unwrapped := widths[:n] + [wanted[place] for place in numbers]) <= width:
                widths = unwrapped
            parts.append((_select(table, kept), widths))
        return parts

    def total(self, widths: list[int]) -> int:
        """Returns the width of these columns side by side."""
        return sum(widths) + self.gap * (len(widths) - 1)

    def wrap(self, text: str, width: int, indent: str = "") -> list[str]:
        """Returns printable lines of at most `width`. Lines after the first start with `indent`."""
        text = printable(text)
        if self.measure(text) <= width:
            return [text]
        lines = [""]
        for word in _WORDS.findall(text):
            is_too_long = self.measure(indent + word.rstrip()) > width
            for piece in word if is_too_long else [word]:
                if lines[-1].strip() and self.measure((lines[-1] + piece).rstrip()) > width:
                    lines.append(indent)
                lines[-1] += piece
        return [line.rstrip() for line in lines]

    def _longest_word(self, text: str, indent: str = "") -> int:
        """Returns the least width into which a text wraps without breaking a word."""
        words = enumerate(_WORDS.findall(printable(text)))
        return max((self.measure((indent if place else "") + word.rstrip()) for place, word in words), default=0)

    def _runs(self, widths: list[int], n_labels: int, width: int) -> list[list[int]]:
        """Divides the columns of numbers into the fewest runs that fit beside the labels, evenly if that fits too."""
        columns, room = range(n_labels, len(widths)), width - self.total(widths[:n_labels])

        def fits(run: list[int]) -> bool:
            return sum(widths[column] + self.gap for column in run) <= room

        runs: list[list[int]] = []
        for column in columns:
            if runs and fits([*runs[-1], column]):
                runs[-1].append(column)
            else:
                runs.append([column])
        even = [run.tolist() for run in np.array_split(columns, len(runs))]
        return even if all(map(fits, even)) else runs


def tightened(table: Table) -> Table:
    """Returns the table without the spaces around each "±" of its numbers."""
    n = table.n_labels
    return table.with_rows(lambda row: [*row[:n], *(cell.replace(" ± ", "±") for cell in row[n:])])


def _select(table: Table, columns: list[int]) -> Table:
    """Returns the table with only these columns, without the rows that are then blank."""
    part = table.with_rows(lambda row: [row[column] for column in columns])
    return replace(part, header=[table.header[column] for column in columns]).without_blanks()

"""A summary as plain strings, which each format escapes and lays out in its own way."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

Row = list[str]


@dataclass(frozen=True)
class Group:
    """Rows of a table that belong together, below a horizontal line."""

    title: str  # The title may be empty.
    rows: list[Row]


@dataclass(frozen=True)
class Table:
    """A table whose cells are already formatted as text."""

    caption: str
    header: Row
    groups: list[Group]
    n_labels: int = 1  # This many leading columns hold text, and the others hold numbers.

    def rows(self) -> Iterator[Row]:
        return (row for group in self.groups for row in group.rows)

    def without_blanks(self) -> "Table":
        """Returns the table without the rows that have no number, and without the groups that then have no row."""
        groups = [Group(each.title, [row for row in each.rows if any(row[self.n_labels :])]) for each in self.groups]
        return replace(self, groups=[group for group in groups if group.rows])


@dataclass(frozen=True)
class Section:
    """The tables and notes of one study."""

    title: str
    tables: list[Table]
    notes: list[str]


@dataclass(frozen=True)
class Document:
    """A whole summary."""

    title: str
    sections: list[Section]
    notes: list[str]  # These notes hold for every section.

"""A summary as plain strings, which each format escapes and lays out in its own way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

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
    key: list[str] = field(default_factory=list)  # These sentences explain the marks after its numbers.

    @property
    def full_caption(self) -> str:
        return " ".join([self.caption, *self.key])

    def rows(self) -> Iterator[Row]:
        return (row for group in self.groups for row in group.rows)

    def with_rows(self, change: Callable[[Row], Row]) -> Table:
        """Returns the table with each row below the header changed."""
        return replace(self, groups=[Group(group.title, list(map(change, group.rows))) for group in self.groups])

    def without_blanks(self) -> Table:
        """Returns the table without the rows that have no number, and without the groups that then have no row."""
        groups = [Group(each.title, [row for row in each.rows if any(row[self.n_labels :])]) for each in self.groups]
        return replace(self, groups=[group for group in groups if group.rows])


@dataclass(frozen=True)
class Section:
    """The tables and notes of one study."""

    title: str
    tables: list[Table]
    notes: list[str]
    spaces: list[str]  # These are the configs that its search chose, as YAML.


@dataclass(frozen=True)
class Document:
    """A whole summary."""

    title: str
    sections: list[Section]
    notes: list[str]  # These notes hold for every section.
    simulated: bool

"""Plain text for a terminal. Rich's tables would take many seconds over the rows of a large sweep."""

import re
from collections.abc import Iterator
from itertools import repeat, zip_longest

from rich.cells import cell_len

from cate_sweep.report.document import Document, Row, Table
from cate_sweep.report.formats.fitting import INDENT, Layout, tightened
from cate_sweep.report.wording import MARKS, printable

_ROOMY, _TIGHT = Layout(cell_len, gap=2), Layout(cell_len, gap=1)
_TAIL = re.compile(f"(?: ?±.*|[{MARKS}]*)$")  # what follows a mean


def render(document: Document, width: int) -> str:
    """Returns the document as lines of at most `width` characters. Only YAML, which is to be copied, may be wider."""
    title = _ROOMY.wrap(document.title, width)
    blocks = [[*title, "=" * max(map(cell_len, title))]]
    for section in document.sections:
        own = [block for table in section.tables for block in _parts(table, width)] or [[]]
        own[0][:0] = _heading(section.title, width)
        own[-1] += _notes(section.notes, width)
        blocks += [*own, *([printable(line) for line in text.splitlines()] for text in section.spaces)]
    keys = dict.fromkeys(key for section in document.sections for table in section.tables for key in table.key)
    blocks.append([line for key in keys for line in _ROOMY.wrap(key, width, INDENT)])
    if document.notes:
        blocks.append(_heading("In every study", width) + _notes(document.notes, width))
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _heading(title: str, width: int) -> list[str]:
    return _ROOMY.wrap(f"== {title} ==", width)


def _notes(notes: list[str], width: int) -> list[str]:
    """Returns the lines of the notes as a bulleted list."""
    return [line for note in notes for line in _ROOMY.wrap(f"- {note}", width, INDENT)]


def _parts(table: Table, width: int) -> list[list[str]]:
    """Returns the lines of each part of a table, after its caption. It is set tightly if that keeps it whole."""
    layout, parts = _ROOMY, _ROOMY.fit(_aligned(table), width)
    for tighter in _ROOMY, _TIGHT:
        if len(parts) > 1 and len(whole := tighter.fit(_aligned(tightened(table)), width)) == 1:
            layout, parts = tighter, whole
    blocks = [list(_lines(part, widths, layout, width)) for part, widths in parts]
    blocks[0][:0] = layout.wrap(table.caption, width)
    return blocks


def _aligned(table: Table) -> Table:
    """Pads the numbers on their right, so that a column's means end in one place whatever follows them."""
    n = table.n_labels
    tails = {cell: len(match[0]) for row in table.rows() for cell in row[n:] if (match := _TAIL.search(cell))}
    longest = [max(tails[cell] for cell in column) for column in list(zip(*table.rows(), strict=True))[n:]]

    def padded(cell: str, tail: int) -> str:
        return cell and cell + " " * (tail - tails[cell])

    return table.with_rows(lambda row: [*row[:n], *map(padded, row[n:], longest, strict=True)])


def _lines(table: Table, widths: list[int], layout: Layout, width: int) -> Iterator[str]:
    """Yields the lines of a table whose columns have these `widths`. Group titles wrap at `width`."""

    def lines(row: Row, indent: str) -> Iterator[str]:
        for cells in zip_longest(*map(layout.wrap, row, widths, repeat(indent)), fillvalue=""):
            pads = [" " * (room - cell_len(cell)) for cell, room in zip(cells, widths, strict=True)]
            padded = [cell + pads[i] if i < table.n_labels else pads[i] + cell for i, cell in enumerate(cells)]
            yield (" " * layout.gap).join(padded).rstrip()

    yield from lines(table.header, "")
    for group in table.groups:
        yield "-" * layout.total(widths)
        if group.title:
            yield from layout.wrap(group.title, width)
        for row in group.rows:
            yield from lines(row, INDENT)

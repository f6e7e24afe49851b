"""Plain text for a terminal. Rich's tables would take many seconds over the rows of a large sweep."""

import textwrap
from collections.abc import Iterator
from itertools import repeat, zip_longest

from rich.cells import cell_len, chop_cells

from cate_sweep.report.document import Document, Row, Table
from cate_sweep.report.formats.fitting import GAP, INDENT, fit
from cate_sweep.report.wording import printable


def render(document: Document, width: int) -> str:
    """Returns the document as lines of at most `width` characters."""
    blocks = [_heading(document.title, width)]
    for section in document.sections:
        blocks.append(_heading(section.title, width))
        for table in section.tables:
            blocks.append(_wrap(table.caption, width))
            blocks += [list(_table(part, widths, width)) for part, widths in fit(table, width)]
        blocks.append(_notes(section.notes, width))
    if document.notes:
        blocks += [_heading("In every study", width), _notes(document.notes, width)]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _wrap(text: str, width: int, indent: str = "") -> list[str]:
    """Returns printable lines of at most `width` terminal cells. Lines after the first start with `indent`."""
    text = printable(text)
    if cell_len(text) <= width:
        return [text]
    lines = textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False)
    if text.isascii():
        return lines
    return [piece for line in lines for piece in chop_cells(line, width)]  # some characters are two cells wide


def _heading(title: str, width: int) -> list[str]:
    """Returns the lines of a title, underlined."""
    lines = _wrap(title, width)
    return [*lines, "=" * max(map(cell_len, lines))]


def _notes(notes: list[str], width: int) -> list[str]:
    """Returns the lines of the notes as a bulleted list."""
    return [line for note in notes for line in _wrap(f"- {note}", width, INDENT)]


def _table(table: Table, widths: list[int], width: int) -> Iterator[str]:
    """Yields the lines of a table whose columns have these `widths`. Group titles wrap at `width`."""

    def lines(row: Row) -> Iterator[str]:
        for cells in zip_longest(*map(_wrap, row, widths, repeat(INDENT)), fillvalue=""):
            pads = [" " * (room - cell_len(cell)) for cell, room in zip(cells, widths, strict=True)]
            padded = [cell + pads[i] if i < table.n_labels else pads[i] + cell for i, cell in enumerate(cells)]
            yield (" " * GAP).join(padded).rstrip()

    yield from lines(table.header)
    for group in table.groups:
        yield "-" * (sum(widths) + GAP * (len(widths) - 1))
        if group.title:
            yield from _wrap(group.title, width)
        for row in group.rows:
            yield from lines(row)

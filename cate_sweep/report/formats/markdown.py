"""GitHub's Markdown."""

import re
from collections.abc import Iterator

from cate_sweep.report.document import Document, Row, Table
from cate_sweep.report.wording import printable

# An underscore inside a word is plain text already.
_SPECIAL = re.compile(r"[\\`*\[\]<|&~$#]|(?<![^\W_])_|_(?![^\W_])|^[>+-]")


def render(document: Document) -> str:
    """Returns the document as Markdown, with a heading for each study."""
    blocks = [f"# {_escape(document.title)}"]
    for section in document.sections:
        blocks += [f"## {_escape(section.title)}", *("\n".join(_table(table)) for table in section.tables)]
        blocks += [_notes(section.notes), *map(_code, section.spaces)]
    if document.notes:
        blocks += ["## In every study", _notes(document.notes)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escape(text: str) -> str:
    """Returns text as Markdown that shows it literally, with control characters replaced by spaces."""
    return _SPECIAL.sub(r"\\\g<0>", printable(text))


def _notes(notes: list[str]) -> str:
    """Returns the notes as a bulleted list, escaped so that any Markdown in them shows literally."""
    return "\n".join(f"- {_escape(note)}" for note in notes)


def _code(yaml: str) -> str:
    """Returns YAML as a block of code, whose fence is longer than any run of backticks in it."""
    fence = "`" + max(["``", *re.findall("`+", yaml)], key=len)
    return f"{fence}yaml\n{yaml}{fence}"


def _table(table: Table) -> Iterator[str]:
    """Yields the lines of a table, after its caption. A group's title becomes a bold row."""
    n, n_columns = table.n_labels, len(table.header)
    yield _escape(table.full_caption) + "\n"
    yield _line([_escape(name) for name in table.header])
    yield _line([":--"] * n + ["--:"] * (n_columns - n))
    for group in table.groups:
        if group.title:
            yield _line([f"**{_escape(group.title.strip())}**"] + [""] * (n_columns - 1))
        for row in group.rows:
            yield _line([*map(_escape, row[:n]), *(cell.replace("*", r"\*") for cell in row[n:])])


def _line(cells: Row) -> str:
    """Returns cells that are already escaped as one row of a table."""
    return f"| {' | '.join(cells)} |"

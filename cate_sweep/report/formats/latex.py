"""LaTeX tables that need only the booktabs package."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator

from cate_sweep.report.document import Document, Group, Row, Table
from cate_sweep.report.formats.fitting import fit
from cate_sweep.report.wording import printable

_WIDTH = 84  # A line of an article holds this many characters of \footnotesize.
_EM = 0.5  # A character is about this many em wide.
_LINES = 42  # A float holds at most this many lines, since it cannot break across pages.
_FLOATS = 12  # LaTeX can queue only so many floats, so a \clearpage follows this many.

_SYMBOLS = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    **{char: f"{{{char}}}" for char in "[]*`"},  # after a row's end, a bare [ or * would be read as its option
    **{char: f"${char}$" for char in "<>|"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    '"': r"\texttt{\char34}",
    "->": r"$\rightarrow$",
    "→": r"$\rightarrow$",
    "-": "-{}",  # no dash from two hyphens
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "–": "--",
    "ß": r"\ss{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_SPECIAL = re.compile(r"->|-(?=-)|[#$%&_{}\[\]*`<>|\\^~\"]|[^\x00-\x7f]")


def render(document: Document) -> str:
    """Returns the document as floats, each narrow and short enough for a page of an article."""
    blocks = [f"% {_escape(document.title)}\n% Needs \\usepackage{{booktabs}}"]
    n_floats = 0
    for section in document.sections:
        for table in section.tables:
            for part, widths in fit(table, _WIDTH):
                for page in _pages(part, widths):
                    n_floats += 1
                    blocks.append("\n".join(_float(f"{section.title}. {table.caption}", part, widths, page)))
                    if n_floats % _FLOATS == 0:
                        blocks.append(r"\clearpage")
        blocks.append(_notes(section.title, section.notes))
    blocks.append(_notes("In every study", document.notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escape(text: str) -> str:
    """Returns text as LaTeX that prints it literally, with control characters replaced by spaces."""
    return _SPECIAL.sub(lambda match: _SYMBOLS.get(match[0]) or _escape_non_ascii(match[0]), printable(text))


def _escape_non_ascii(char: str) -> str:
    """Returns LaTeX for a character outside ASCII."""
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    # XeLaTeX and LuaLaTeX set any character. pdfLaTeX would stop, so it gets the code point.
    return f"\\ifdefined\\Umathchar {char}\\else(U+{ord(char):04X})\\fi{{}}"


def _notes(title: str, notes: list[str]) -> str:
    """Returns the notes as one paragraph under a bold title, or "" if there are none."""
    return "\n".join([f"\\noindent\\textbf{{{_escape(title)}.}}", *map(_escape, notes)]) if notes else ""


def _pages(table: Table, widths: list[int]) -> Iterator[list[Group]]:
    """Yields the rows a page at a time. It breaks a group only if that is longer than a page."""

    def height(row: Row) -> int:
        return max(len(textwrap.wrap(row[column], widths[column])) for column in range(table.n_labels))

    page: list[Group] = []
    used = 0
    for group in table.groups:
        tallest = max(1, *map(height, group.rows))
        step = max(_LINES // tallest, 1)
        for start in range(0, len(group.rows), step):
            rows = group.rows[start : start + step]
            needed = tallest * len(rows) + 2  # with a rule and a title
            if page and used + needed > _LINES:
                yield page
                page, used = [], 0
            page.append(Group(group.title, rows))
            used += needed
    yield page


def _float(caption: str, table: Table, widths: list[int], groups: list[Group]) -> Iterator[str]:
    """Yields the lines of one table environment, which holds these groups of rows."""
    n = table.n_labels
    wraps = [any(len(row[column]) > widths[column] for row in table.rows()) for column in range(n)]
    labels = "".join(f"p{{{_EM * width:g}em}}" if wrap else "l" for wrap, width in zip(wraps, widths, strict=False))
    yield "\\begin{table}[htbp]\n\\centering\\footnotesize\\setlength{\\tabcolsep}{4pt}"
    yield f"\\caption{{{_escape(caption)}}}\\smallskip"
    yield f"\\begin{{tabular}}{{{labels}{'r' * (len(widths) - n)}}}\n\\toprule"
    yield _line([_escape(name) for name in table.header])
    for group in groups:
        yield r"\midrule"
        if group.title:
            column = "l" if len(group.title) <= sum(widths) else f"p{{{_EM * sum(widths):g}em}}"
            yield _line([f"\\multicolumn{{{len(widths)}}}{{{column}}}{{\\emph{{{_escape(group.title)}}}}}"])
        for row in group.rows:
            yield _line([*map(_escape, row[:n]), *(_escape(cell).replace("-", "$-$") for cell in row[n:])])
    yield "\\bottomrule\n\\end{tabular}\n\\end{table}"


def _line(cells: Row) -> str:
    """Returns cells that are already escaped as one row of a tabular."""
    return " & ".join(cells) + r" \\"

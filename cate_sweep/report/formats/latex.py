"""LaTeX tables that need only the booktabs package."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from cate_sweep.report.document import Document, Group, Row, Table
from cate_sweep.report.formats.fitting import INDENT, Layout, Part, tightened
from cate_sweep.report.wording import SIGNIFICANT, printable

# Widths are in tenths of a point. They are those of the class `article`, whose lines are narrower than most journals'.
_COLUMN = 2290  # one of two columns
_PAGE = 3450  # the text of one column alone, which is narrower than two together
_LINES = 42  # A float holds at most this many lines, since it cannot break across pages.
_FLOATS = 12  # LaTeX can queue only so many floats, so a \clearpage follows this many.

# The most that each character takes in Computer Modern at \footnotesize.
_WIDTHS = {
    **dict.fromkeys(".,:;'![]|il", 24),
    **dict.fromkeys(" -fjI", 31),
    **dict.fromkeys("()rst", 34),
    **dict.fromkeys('0123456789acegoz/?\\$^~{}`"_*†‡', 43),
    **dict.fromkeys("bdhknpquvxyJS", 48),
    **dict.fromkeys("wABCDEFGHKLNOPQRTUVXYZ±+=<>&", 67),
    **dict.fromkeys("mMW#%@→", 88),
}
_OTHER = 450  # Any other character may be set as its code point.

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
    """Returns the document as floats that fit an article of one or two columns."""
    blocks = [f"% {_escape(document.title)}\n% Needs \\usepackage{{booktabs}}"]
    n_floats = 0
    for section in document.sections:
        for table in section.tables:
            environment, layout, parts = _fitted(table)
            for part, widths in parts:
                for page in _pages(part, widths):
                    n_floats += 1
                    caption = f"{section.title}. {table.full_caption}"
                    blocks.append(_float(environment, caption, layout, _tabular(part, widths, page, layout)))
                    if n_floats % _FLOATS == 0:
                        blocks.append(r"\clearpage")
        blocks.append(_notes(section.title, section.notes))
        blocks += ["\n".join(f"% {printable(line)}" for line in text.splitlines()) for text in section.spaces]
    blocks.append(_notes("In every study", document.notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


@cache
def _measure(text: str) -> int:
    """Returns an upper bound on the width of a text. A letter with an accent is as wide as one without."""
    letters = (char if char in _WIDTHS else _without_accent(char) for char in text)
    return sum(_WIDTHS.get(letter, _OTHER) for letter in letters)


_ROOMY, _TIGHT = Layout(_measure, gap=80), Layout(_measure, gap=30)


def _fitted(table: Table) -> tuple[str, Layout, list[Part]]:
    """Returns the first way that keeps a table whole: in one column, or else across both. Failing that, it is split."""
    for environment, width in ("table", _COLUMN), ("table*", _PAGE):
        for layout, form in (_ROOMY, table), (_TIGHT, tightened(table)):
            if len(parts := layout.fit(form, width)) == 1:
                return environment, layout, parts
    return "table*", _ROOMY, _ROOMY.fit(table, _PAGE)


def _escape(text: str) -> str:
    """Returns text as LaTeX that prints it literally, with control characters replaced by spaces."""
    return _SPECIAL.sub(lambda match: _SYMBOLS.get(match[0]) or _escape_non_ascii(match[0]), printable(text))


def _without_accent(char: str) -> str:
    """Returns the ASCII letter of a character whose accent LaTeX can set, and any other character as it is."""
    letter, *marks = list(unicodedata.normalize("NFD", char))
    return letter if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENTS else char


def _escape_non_ascii(char: str) -> str:
    """Returns LaTeX for a character outside ASCII."""
    if (letter := _without_accent(char)) != char:
        return f"\\{_ACCENTS[unicodedata.normalize('NFD', char)[1]]}{{{letter}}}"
    # XeLaTeX and LuaLaTeX set any character. pdfLaTeX would stop, so it gets the code point.
    return f"\\ifdefined\\Umathchar {char}\\else(U+{ord(char):04X})\\fi{{}}"


def _prose(text: str) -> str:
    """Returns running text as LaTeX, with places to break inside any word that is too long for a narrow column."""
    return " ".join(r"\allowbreak{}".join(map(_escape, _ROOMY.wrap(word, _COLUMN // 2))) for word in text.split(" "))


def _notes(title: str, notes: list[str]) -> str:
    """Returns the notes as one paragraph under a bold title, or "" if there are none."""
    lines = [f"{{\\sloppy\\noindent\\textbf{{{_prose(title)}.}}", *map(_prose, notes), r"\par}"]
    return "\n".join(lines) if notes else ""


def _pages(table: Table, widths: list[int]) -> Iterator[list[Group]]:
    """Yields the rows a page at a time. It breaks a group only if that is longer than a page."""

    def height(row: Row) -> int:
        return max(len(_ROOMY.wrap(row[column], widths[column], INDENT)) for column in range(table.n_labels))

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


def _float(environment: str, caption: str, layout: Layout, tabular: Iterator[str]) -> str:
    """Returns one floating table."""
    opening = f"\\begin{{{environment}}}[{'htbp' if environment == 'table' else 'tp'}]"
    style = f"\\centering\\footnotesize\\sloppy\\setlength{{\\tabcolsep}}{{{layout.gap / 20:g}pt}}"
    return "\n".join(
        [opening, style, f"\\caption{{{_prose(caption)}}}\\smallskip", *tabular, f"\\end{{{environment}}}"]
    )


def _tabular(table: Table, widths: list[int], groups: list[Group], layout: Layout) -> Iterator[str]:
    """Yields the lines of a tabular with the table's header and these groups of its rows."""
    n = table.n_labels
    sides = "l" * n + "r" * (len(widths) - n)
    # A tight table spreads over the line, since most journals' lines are wider than those that it was fitted to.
    name, start = ("tabular*", r"{\linewidth}{@{\extracolsep{\fill}}") if layout is _TIGHT else ("tabular", "{@{}")
    yield f"\\begin{{{name}}}{start}{sides}@{{}}}}\n\\toprule"
    headers = map(layout.wrap, table.header, widths, strict=True)
    yield _line([_stacked(header, side, "b") for header, side in zip(headers, sides, strict=True)])
    for group in groups:
        yield r"\midrule"
        if group.title:
            title = _stacked(layout.wrap(group.title, int(0.85 * layout.total(widths))), "l", "t")  # italics are wider
            yield _line([f"\\multicolumn{{{len(widths)}}}{{@{{}}l@{{}}}}{{\\emph{{{title}}}}}"])
        for row in group.rows:
            labels = (
                _stacked(layout.wrap(text, width, INDENT), "l", "t")
                for text, width in zip(row[:n], widths[:n], strict=True)
            )
            yield _line([*labels, *map(_number, row[n:])])
    yield f"\\bottomrule\n\\end{{{name}}}"


def _stacked(lines: list[str], side: str, anchor: str) -> str:
    """Returns a cell whose lines stand above each other, flush with one side."""
    cells = [("~~" if line.startswith(INDENT) else "") + _escape(line.strip()) for line in lines]
    if len(cells) == 1:
        return cells[0]
    return f"\\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}" + r"\\".join(cells) + r"\end{tabular}"


def _number(cell: str) -> str:
    """Returns a cell of numbers, with true minus signs and a raised star."""
    return _escape(cell).replace("-", "$-$").replace(_escape(SIGNIFICANT), "$^*$")


def _line(cells: Row) -> str:
    """Returns cells that are already escaped as one row of a tabular."""
    return " & ".join(cells) + r" \\"

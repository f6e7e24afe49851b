"""What all figures share: style, panels, legends and files."""

import base64
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil, isnan
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cate_sweep.files import atomic
from cate_sweep.report.wording import printable

# Okabe and Ito's palette, which colour-blind readers can tell apart, and three of Paul Tol's.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255", "#999933", "#332288")
GREY = "#8a949e"
MOST_NUMBERED = 6  # A shaded matrix with more columns has no room for its numbers.

_STYLE = {
    "text.parse_math": False,  # A $ in a user's name does not start a formula.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # finding a title's place takes much of the drawing time
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "legend.frameon": False,
    "lines.markersize": 4,
    "svg.fonttype": "none",  # Text is stored as text, not as outlines.
    "svg.hashsalt": "cate-sweep",  # the same results give the same file
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}
_UNDATED: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


@dataclass(frozen=True)
class Drawing:
    """A figure that has not been saved yet."""

    name: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Saved:
    """A figure whose files are written, as the report's page embeds it."""

    name: str
    caption: str
    uri: str  # This data URI holds the whole SVG.


@contextmanager
def style() -> Iterator[None]:
    """Applies the report's style to the figures drawn inside the block, whatever the user's Matplotlib settings."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


def label(text: object, width: int = 34) -> str:
    """Returns a name as printable text, wrapped to a width in characters."""
    return textwrap.fill(printable(str(text)), width, break_on_hyphens=False)


def grid(n_rows: int, n_columns: int, size: tuple[float, float], **options: Any) -> tuple[Figure, Any]:
    """Returns a figure and its table of axes, each about `size` inches large."""
    figure = Figure(figsize=(1.3 + size[0] * n_columns, 0.8 + size[1] * n_rows), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False, **options)


def panels(titles: Sequence[str], height: float = 2.1, **options: Any) -> tuple[Figure, list[Axes]]:
    """Returns a figure with one panel for each title, at most three in a row."""
    n_rows = ceil(len(titles) / 3)
    n_columns = ceil(len(titles) / n_rows)
    figure, table = grid(n_rows, n_columns, (4.0 if n_columns == 1 else 2.8, height), **options)
    axes = list(table.flat)
    for index in range(len(titles), len(axes)):
        axes[index].remove()
        axes[index - n_columns].tick_params(labelbottom=True)
    for each, title in zip(axes, titles, strict=False):
        each.set_title(label(title))
    return figure, axes[: len(titles)]


def legend(figure: Figure, entries: dict[str, Artist], title: str = "") -> None:
    """Adds a legend to the right of all the panels."""
    names = [label(name) for name in entries]
    lines = "\n".join(names).splitlines()
    width, height = figure.get_size_inches()  # grown, so that the legend takes no room from the panels
    figure.set_size_inches(width + 0.06 * max(map(len, lines), default=0), max(height, 0.7 + 0.2 * len(lines)))
    figure.legend(list(entries.values()), names, title=label(title), loc="outside right center")


def name_axes(figure: Figure, x: str = "", y: str = "") -> None:
    """Labels the x and y axes once for all the panels."""
    if x:
        figure.supxlabel(label(x, 70), fontsize=9)
    if y:
        figure.supylabel(label(y, 40), fontsize=9)


def number_axis(axes: Axes, values: Sequence[float]) -> None:
    """Makes the x axis logarithmic if the values span decades, and keeps its ticks plain numbers."""
    if min(values) > 0 and max(values) / min(values) >= 50:
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.locator_params("x", numticks=5)
        axes.xaxis.set_major_formatter("{x:g}")
    elif all(isinstance(value, int) for value in values):
        axes.locator_params("x", integer=True)


def shades(axes: Axes, values: Any, **options: Any) -> Any:
    """Draws a matrix of percentages as shaded cells, with their numbers where those fit, and returns the mesh."""
    n_rows, n_columns = values.shape
    mesh: Any = axes.pcolormesh(range(n_columns + 1), range(n_rows + 1), values, cmap="Blues", **options)
    axes.set(ylim=(n_rows, 0), facecolor="#c8c8c8")  # an empty cell must not look like a low one
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if n_columns <= MOST_NUMBERED and n_rows <= 2 * MOST_NUMBERED:
        for row in range(n_rows):
            for column, value in enumerate(values[row]):
                if not isnan(value):
                    colour = "white" if mesh.norm(value) > 0.6 else "black"
                    axes.text(
                        column + 0.5, row + 0.5, f"{value:.1f}", ha="center", va="center", color=colour, size=8
                    ).set_in_layout(False)
    return mesh


def name_ticks(axes: Axes, places: Sequence[float], names: Sequence[object]) -> None:
    """Puts names at these places on the x axis, slanted if they are crowded."""
    crowded = len(names) * max(len(str(name)) for name in names) > 24
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(places, [label(name) for name in names], size=8, **slant)


def name_cells(axes: Axes, columns: Sequence[object], rows: Sequence[object]) -> None:
    """Names the columns and rows of a matrix that `shades` drew."""
    name_ticks(axes, [index + 0.5 for index in range(len(columns))], columns)
    axes.set_yticks([index + 0.5 for index in range(len(rows))], [label(name, 20) for name in rows], size=8)


def save(drawing: Drawing, folder: Path, prefix: str, warnings: Sequence[str]) -> Saved:
    """Writes a drawing as PDF and SVG, with any warnings above it and at the start of its caption."""
    figure, caption = drawing.figure, drawing.caption
    if warnings:
        figure.suptitle("\n".join(warnings), color="#b00020", fontweight="bold", fontsize=9)
        caption = " ".join([*(f"{warning.removesuffix('.')}." for warning in warnings), caption])
    name = "-".join(re.sub(r"[^A-Za-z0-9_]+", "-", part)[:60].strip("-") for part in (prefix, drawing.name))
    for extension, metadata in _UNDATED.items():
        with atomic(folder / f"{name}.{extension}") as draft:
            figure.savefig(draft, metadata=metadata)
        figure.set_layout_engine("none")  # The second format reuses the layout of the first.
    svg = base64.b64encode((folder / f"{name}.svg").read_bytes()).decode()
    return Saved(name, caption, f"data:image/svg+xml;base64,{svg}")


def remove_others(folder: Path, names: set[str]) -> None:
    """Deletes the folder's numbered PDF and SVG figures that are not in `names`, which an earlier report left."""
    for extension in _UNDATED:
        for path in folder.glob(f"[0-9][0-9]*-*.{extension}"):
            if path.stem not in names:
                path.unlink()

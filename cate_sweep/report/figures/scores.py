"""Figures of a study's test scores."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist

from cate_sweep.report.comparison import Comparison
from cate_sweep.report.figures import canvas
from cate_sweep.report.figures.canvas import COLOURS, GREY, Drawing
from cate_sweep.report.statistics import ALPHA
from cate_sweep.report.sweep import Study
from cate_sweep.report.wording import INCOMPLETE, metric_name

_MOST_ROWS = 40
_MOST_LINES = 6
_MOST_MAPS = 3


def effects(study: Study, comparison: Comparison) -> Iterator[Drawing]:
    """Draws each config's difference from the base config, or its score where there is no difference to show.

    It yields nothing if there are more than 40 configs to show.
    """
    cells, paired = comparison.cells, comparison.paired
    labels = [label for label in study.labels if not (paired and label in study.base_labels)]
    if len(labels) > _MOST_ROWS:
        return
    points = (comparison.differences if paired else comparison.scores).copy()
    points[points.index.isin(comparison.coverage.pooled_tasks(), level="task")] = np.nan  # they are no subjects' scores
    columns = ["delta", "delta_ci_low", "delta_ci_high"] if paired else ["mean", "ci_low", "ci_high"]
    names = [canvas.label(study.short(label), 40) for label in labels]
    height = 0.5 + sum(0.17 + 0.13 * len(name.splitlines()) for name in names)
    figure, panels = canvas.panels(comparison.tasks, height, sharex=True, sharey=True)
    rows = np.arange(len(labels))
    for axes, task in zip(panels, comparison.tasks, strict=True):
        own = 100 * points.loc[task].reindex(labels).to_numpy()
        spread = np.linspace(-0.22, 0.22, own.shape[1] + 2)[1:-1]
        axes.scatter(own, rows[:, None] + spread, s=9, color=GREY, alpha=0.6, linewidths=0)
        statistics = cells.loc[task].reindex(labels)
        mean, low, high = 100 * statistics[columns].to_numpy().T
        colours = [COLOURS[1] if p < ALPHA else COLOURS[0] for p in statistics["p_holm"]]
        axes.hlines(rows, low, high, colors=colours, linewidth=2)
        axes.scatter(mean, rows, c=colours, s=26, zorder=3)
        axes.axvline(0 if paired else 100 * statistics["chance"].max(), color="black", linewidth=0.7, linestyle="--")
    panels[0].set_yticks(rows, names)
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    what = metric_name(comparison.metric) + (" minus the base config's (points)" if paired else " (%)")
    canvas.name_axes(figure, what, study.heading if study.heading != "config" else "")
    key = "Dashed: chance." if cells["chance"].count() else ""
    if paired:
        which = "Orange:" if (cells["p_holm"] < ALPHA).any() else "No difference has"
        key = f"{which} p < {ALPHA} after Holm's correction. The intervals are not corrected."
    yield Drawing("effects", f"{what}: mean, 95% interval and a grey point per subject. {key}{_gaps(cells)}", figure)


def curves(study: Study, comparison: Comparison) -> Iterator[Drawing]:
    """Draws the score against each swept number, with a line for each setting of the other parameters."""
    metric = metric_name(comparison.metric)
    for index, parameter in enumerate(filter(study.is_numeric, study.parameters), start=1):
        lines = [(rest, line) for rest, line in _slices(study, [parameter]).items() if len(line) > 1]
        if not lines:
            continue
        figure, panels = canvas.panels(comparison.tasks, sharex=True, sharey=True)
        entries: dict[str, Artist] = {}
        values = sorted({point[0] for _, line in lines for point in line.values()})
        for axes, task in zip(panels, comparison.tasks, strict=True):
            for colour, (rest, line) in zip(COLOURS, lines[:_MOST_LINES], strict=False):
                labels = sorted(line, key=line.__getitem__)
                x, cells = np.array([line[label][0] for label in labels]), comparison.cells.loc[task].reindex(labels)
                mean, low, high = 100 * cells[["mean", "ci_low", "ci_high"]].to_numpy().T
                (entries[rest],) = axes.plot(x, mean, "o-", color=colour)
                axes.fill_between(x, low, high, color=colour, alpha=0.15 / len(lines[:_MOST_LINES]) ** 0.5, linewidth=0)
                base = np.isin(labels, study.base_labels)
                axes.scatter(x[base], mean[base], s=80, facecolors="none", edgecolors="black", zorder=3)
            chance = 100 * comparison.cells.loc[task, "chance"].max()
            axes.axhline(chance, color="black", linewidth=0.7, linestyle="--")
            canvas.number_axis(axes, values)
        if len(study.parameters) > 1:
            canvas.legend(figure, entries)
        canvas.name_axes(figure, study.names.parameter(parameter), f"{metric} (%)")
        caption = f"{metric} against {study.names.parameter(parameter)}: mean and 95% interval over subjects."
        caption += " A ring marks the base config." if study.base_labels else ""
        caption += " Dashed: chance." if comparison.cells["chance"].count() else ""
        if len(lines) > _MOST_LINES:
            caption += f" {_MOST_LINES} of the {len(lines)} settings of the other parameters are shown."
        yield Drawing(f"curve-{index}-{parameter}", caption + _gaps(comparison.cells), figure)


def heat_maps(study: Study, comparison: Comparison) -> Iterator[Drawing]:
    """Draws the mean score for up to three pairs of swept parameters, with any others held fixed."""
    names, metric = study.names, metric_name(comparison.metric)
    varied = [name for name in study.parameters if len(study.values(name)) > 1]
    for index, (down, across) in enumerate(islice(combinations(varied, 2), _MOST_MAPS), start=1):
        rest, plane = next(iter(_slices(study, [down, across]).items()), ("", {}))
        rows, columns = study.values(down), study.values(across)
        values = np.full((len(comparison.tasks), len(rows), len(columns)), np.nan)
        for label, (row, column) in plane.items():
            means = [comparison.cells["mean"].get((task, label), np.nan) for task in comparison.tasks]
            values[:, rows.index(row), columns.index(column)] = 100 * np.array(means)
        if np.isnan(values).all():
            continue
        figure, panels = canvas.panels(comparison.tasks, max(1.8, 0.7 + 0.2 * len(rows)), sharex=True, sharey=True)
        for axes, matrix in zip(panels, values, strict=True):
            mesh = canvas.shades(axes, matrix, vmin=np.nanmin(values), vmax=np.nanmax(values))
            canvas.name_cells(
                axes, [names.value(across, each) for each in columns], [names.value(down, each) for each in rows]
            )
        figure.colorbar(mesh, ax=panels, label=f"{metric} (%)")
        down, across = names.parameter(down), names.parameter(across)
        canvas.name_axes(figure, across, down)
        caption = (
            f"{metric} by {down} and {across}{f', at {rest}' if rest else ''}. The shades span only the range"
            " of these means, so a strong contrast need not be a real difference."
        )
        caption += " Grey: no score." if np.isnan(values).any() else ""
        yield Drawing(f"heat-map-{index}", caption + _gaps(comparison.cells), figure)


def _slices(study: Study, free: list[str]) -> dict[str, dict[str, list[Any]]]:
    """Groups the configs by their setting of all but the `free` parameters, with the base config's group first.

    Each group maps a config's label to its values of the free parameters.
    """
    slices: dict[str, dict[str, list[Any]]] = {}
    titles = study.titles_without(free)
    for label in [*study.base_labels, *study.labels]:
        values = study.configs[label]
        if all(name in values for name in free):
            slices.setdefault(titles[label], {})[label] = [values[name] for name in free]
    return slices


def _gaps(cells: pd.DataFrame) -> str:
    """Returns a sentence for a caption if some means lack trials, and otherwise ""."""
    lacking = (cells["n_scored"] < cells["n_planned"]).any()
    return f" Some planned trials have no score: see {INCOMPLETE} in the tables." if lacking else ""

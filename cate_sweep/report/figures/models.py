"""Figures of what the models did: how they learned, what they confused, and how they saw the data."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from cate_sweep.report.figures import canvas
from cate_sweep.report.figures.canvas import COLOURS, Drawing
from cate_sweep.report.sweep import Study, Sweep
from cate_sweep.report.wording import listed
from cate_sweep.store import Results
from cate_sweep.store.format import Kind
from cate_sweep.text import counted

_CURVES = {"loss": "loss", "train_accuracy": "training accuracy (%)", "validation_accuracy": "validation accuracy (%)"}
_MARKERS = "os^Dv<>"
_MOST_MATRICES = 24
_MOST_MAPS = 12  # t-SNE is slow
_PANELS_PER_ROW = 4


def learning_curves(results: Results, study: Study) -> Iterator[Drawing]:
    """Draws each stage's loss and accuracy against the epoch, with a line for each config."""
    labels = _first(study, study.labels, len(COLOURS))
    epochs = _rows(results, study, labels, "epochs", ["stage", "epoch", *_CURVES])
    means = epochs.groupby(["stage", "config", "epoch"])[list(_CURVES)].mean()
    first_epochs = epochs[epochs["epoch"] == 1]  # a trial's stages are stored in the order of training
    stages = (
        first_epochs.groupby(["config", "trial_id"]).cumcount().groupby(first_epochs["stage"]).max().sort_values().index
    )
    longer = set(epochs["stage"][epochs["epoch"] > 1])  # an estimator's one step is no curve
    shown = [(each, curve) for each in stages if each in longer for curve in _CURVES if means.loc[each, curve].count()]
    if not shown:
        return
    figure, panels = canvas.panels([f"{stage}: {_CURVES[curve]}" for stage, curve in shown])
    entries: dict[str, Artist] = {}
    for axes, (stage, curve) in zip(panels, shown, strict=True):
        for colour, label in zip(COLOURS, labels, strict=False):
            if (stage, label) in means.index:
                line = means.loc[stage, label][curve] * (1 if curve == "loss" else 100)
                line = line if curve == "loss" else line.round(3)  # or a flat curve's axis would magnify its rounding
                marker = "o" if len(line) < 10 else ""
                (entries[label],) = axes.plot(line.index, line, color=colour, linewidth=1.2, marker=marker, ms=3)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.ticklabel_format(axis="y", useOffset=False)  # an offset would be printed over the title
        axes.set_xlabel("Epoch")
    if len(labels) > 1:
        canvas.legend(
            figure, {study.short(label): entries[label] for label in labels if label in entries}, study.heading
        )
    caption = "Learning curves, averaged over tasks, subjects and seeds. Configs that share a stage share its curve."
    yield Drawing("learning-curves", caption + _omitted(labels, study.labels, "config"), figure)


def confusions(results: Results, sweep: Sweep, study: Study, configs: list[str]) -> Iterator[Drawing]:
    """Draws a confusion matrix for each task and each of these configs."""
    labels = _first(study, configs, 2 * _PANELS_PER_ROW)
    predictions = _rows(results, study, labels, "predictions", ["label", "predicted"])
    if predictions.empty:
        return
    counts = predictions.groupby(["task", "config", "label", "predicted"]).size()
    figure, cells, omitted = _tasks_by_configs(sweep, study, predictions, configs, _MOST_MATRICES)
    classes = {task.name: task.classes for task in sweep.manifest.tasks}
    for (task, label), axes in cells.items():
        names = classes[task]
        matrix = counts[task, label].unstack().reindex(index=names, columns=names).fillna(0)
        mesh = canvas.shades(axes, 100 * matrix.div(matrix.sum(axis=1), axis=0).to_numpy(), vmin=0, vmax=100)
        canvas.name_cells(axes, names, names)
    if any(len(classes[task]) > canvas.MOST_NUMBERED for task, _ in cells):
        figure.colorbar(mesh, ax=list(cells.values()), label="%")
    canvas.name_axes(figure, "Predicted class", "True class")
    caption = "Confusion matrices: % of each true class's test samples, pooled over subjects, sessions and seeds."
    yield Drawing("confusion", caption + omitted, figure)


def embeddings(results: Results, sweep: Sweep, study: Study, configs: list[str]) -> Iterator[Drawing]:
    """Draws a t-SNE map of one trial's features, for each task and each of these configs."""
    labels = _first(study, configs, 2 * _PANELS_PER_ROW)
    samples = _rows(results, study, labels, "embeddings", ["label", "embedding"])
    # Two models' features are not in one space.
    trials = samples.groupby(["task", "config"])["trial_id"]
    samples = samples[samples["trial_id"] == trials.transform("min")]
    samples = samples[samples.groupby(["task", "config"])["label"].transform("size") > 3]
    if samples.empty:
        return
    figure, cells, omitted = _tasks_by_configs(sweep, study, samples, configs, _MOST_MAPS)
    classes = list(dict.fromkeys(name for task in sweep.manifest.tasks for name in task.classes))
    groups = samples.groupby(["task", "config"])
    entries: dict[str, Artist] = {}
    for cell, axes in cells.items():
        own = groups.get_group(cell)
        points = _tsne(np.stack(own["embedding"].tolist()))
        for index, name in enumerate(classes):
            if (members := (own["label"] == name).to_numpy()).any():
                look = {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
                (entries[name],) = axes.plot(*points[members].T, linestyle="", ms=3, mew=0, alpha=0.8, **look)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color=canvas.GREY)
    subjects = dict.fromkeys(groups.get_group(cell)["subject"].iloc[0] for cell in cells)
    canvas.legend(figure, entries, "True class")
    caption = (
        f"t-SNE of the features that the classifier saw, for test samples of one trial (subject {listed(subjects)})."
        " Windows of one clip tend to cluster whatever their class: this is an illustration, not evidence."
    )
    yield Drawing("tsne", caption + omitted, figure)


def _tsne(features: np.ndarray) -> np.ndarray:
    """Returns a two-dimensional t-SNE point for each row of features, or zeros if all rows are equal."""
    features = np.nan_to_num(features)
    if not np.ptp(features, axis=0).any():  # a collapsed model
        return np.zeros((len(features), 2))
    start = "pca" if features.shape[1] > 1 else "random"
    tsne = TSNE(perplexity=min(30, (len(features) - 1) / 3), max_iter=500, init=start, random_state=0)
    with threadpool_limits(1):  # on so few points, threads mostly wait for each other
        return tsne.fit_transform(features)


def _first(study: Study, labels: list[str], most: int) -> list[str]:
    """Returns up to `most` of the labels, in their order, and always the base config among them."""
    kept = set(sorted(labels, key=lambda label: label not in study.base_labels)[:most])
    return [label for label in labels if label in kept]


def _rows(results: Results, study: Study, labels: list[str], kind: Kind, columns: list[str]) -> pd.DataFrame:
    """Reads one kind of stored rows for the scored trials of these configs, with their task, config and subject."""
    trials = study.trials[study.trials["config"].isin(labels) & (study.trials["status"] == "ok")]
    rows = results.table(kind, columns, trials["trial_id"]).to_pandas()
    return rows.merge(trials[["trial_id", "task", "config", "subject"]], on="trial_id")


def _tasks_by_configs(
    sweep: Sweep, study: Study, rows: pd.DataFrame, configs: list[str], most: int
) -> tuple[Figure, dict[tuple[str, str], Any], str]:
    """Returns a figure, a panel for each (task, config) that has rows, up to `most`, and a sentence on any omitted."""
    present = set(rows[["task", "config"]].drop_duplicates().itertuples(index=False, name=None))
    labels = [label for label in configs if any(label == config for _, config in present)]
    tasks = [task for task in sweep.tasks if any(task == name for name, _ in present)][: most // len(labels)]
    cells = [(task, label) for task in tasks for label in labels]
    n_columns = min(len(labels) if len(labels) > 1 else len(cells), _PANELS_PER_ROW)
    figure, table = canvas.grid(-(-len(cells) // n_columns), n_columns, (2.3, 2.25))
    for axes in table.flat:
        axes.set_visible(False)
    panels = {cell: axes for cell, axes in zip(cells, table.flat, strict=False) if cell in present}
    for (task, label), axes in panels.items():
        axes.set(visible=True, title=f"{canvas.label(task, 26)}\n{canvas.label(study.short(label), 26)}")
    return figure, panels, _omitted(tasks, sweep.tasks, "task") + _omitted(labels, configs, "config")


def _omitted(shown: Sequence[str], known: Sequence[str], noun: str) -> str:
    """Returns a caption's sentence on how many of the known items are shown, or "" if all are."""
    return f" It shows {len(shown)} of the {counted(len(known), noun)}." if len(shown) < len(known) else ""

"""Figures of a search. They show validation scores only."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance

from cate_sweep.report.figures import canvas
from cate_sweep.report.figures.canvas import COLOURS, Drawing
from cate_sweep.report.sweep import Study

_FEWEST_CONFIGS = 8  # A random forest learns nothing from fewer configs.


def importance(study: Study) -> Iterator[Drawing]:
    """Draws how much each searched parameter matters to the validation score, on each task.

    Tasks with fewer than eight scored configs are left out.
    """
    fits = {
        task: parameter_importance(_positions(study).loc[scores.index], scores)
        for task, scores in _validation(study).items()
        if len(scores) >= _FEWEST_CONFIGS
    }
    if not fits:
        return
    titles = [f"{task} (R² {fit:.2f})" for task, (_, fit) in fits.items()]
    figure, panels = canvas.panels(titles, 0.5 + 0.3 * len(study.parameters), sharex=True, sharey=True)
    order = pd.DataFrame([shares for shares, _ in fits.values()]).mean().sort_values().index
    for axes, (shares, _) in zip(panels, fits.values(), strict=True):
        axes.bar_label(axes.barh(range(len(order)), 100 * shares[order], color=COLOURS[0]), fmt="%.0f", padding=2)
    panels[0].set_yticks(range(len(order)), [canvas.label(study.names.parameter(name)) for name in order])
    panels[0].set_xlim(0, 110)
    canvas.name_axes(figure, f"Importance for validation {study.selection_metric} (%)")
    caption = (
        "Parameter importance: a random forest predicts the validation score from the searched values, and a bar is"
        " a parameter's share of the error that shuffling adds. R² is the forest's fit to configs that it did not"
        " see: near or below 0, the bars are noise."
    )
    yield Drawing("importance", caption, figure)


def parameter_importance(values: pd.DataFrame, scores: pd.Series) -> tuple[pd.Series, float]:
    """Returns each column's share of the permutation importance, and the forest's out-of-bag R²."""
    ranks = values.rank(method="dense").fillna(0).to_numpy()  # so that a logarithmic range counts like a linear one
    forest = RandomForestRegressor(64, min_samples_leaf=2, oob_score=True, random_state=0).fit(ranks, scores)
    losses = permutation_importance(forest, ranks, scores, random_state=0).importances_mean.clip(min=0)
    return pd.Series(losses / (losses.sum() or 1), values.columns), forest.oob_score_


def validation_scores(study: Study) -> Iterator[Drawing]:
    """Draws each config's validation score against each searched parameter."""
    assert study.search is not None
    if not (tasks := _validation(study)):
        return
    positions, chosen = _positions(study), study.search[study.search["chosen"]]
    figure, panels = canvas.panels([study.names.parameter(name) for name in study.parameters], sharey=True)
    entries = {}
    for axes, parameter in zip(panels, study.parameters, strict=True):
        for index, (task, scores) in enumerate(tasks.items()):
            x, colour = positions[parameter][scores.index], COLOURS[index % len(COLOURS)]
            entries[task] = axes.scatter(x, 100 * scores, s=12, color=colour, alpha=0.6, linewidths=0)
            rings = scores.index.isin(chosen["config"][chosen["task"] == task])
            axes.scatter(x[rings], 100 * scores[rings], s=60, facecolors="none", edgecolors=colour)
        values = study.values(parameter)
        if study.is_numeric(parameter):
            canvas.number_axis(axes, values)
        else:
            canvas.name_ticks(axes, range(len(values)), [study.names.value(parameter, each) for each in values])
            axes.set_xlim(-0.5, len(values) - 0.5)
    canvas.legend(figure, dict(entries))
    canvas.name_axes(figure, y=f"Validation {study.selection_metric} (%)")
    caption = "Validation score against each searched parameter: a point per config, and a ring around those chosen."
    n_slots = study.search.groupby("task")["slot"].transform("nunique")
    if (study.search.groupby(["task", "config"])["slot"].transform("nunique") < n_slots).any():
        caption += " A config that was tried for some subjects or folds only is adjusted for how hard they are."
    yield Drawing("validation", caption, figure)


def _validation(study: Study) -> dict[str, pd.Series]:
    """Returns each config's validation score, by task.

    Subjects or folds may each have their own search, so the scores are adjusted for how hard each one is.
    """
    assert study.search is not None
    tasks = {}
    for task, trials in study.search.dropna(subset="validation_score").groupby("task", sort=False):
        scores = trials.fillna({"fold": 0}).pivot_table("validation_score", "config", ["subject", "fold"])
        tasks[task] = (scores - scores.mean()).mean(axis=1) + scores.mean().mean()
    return tasks


def _positions(study: Study) -> pd.DataFrame:
    """Returns each config's searched values as a row of numbers. A name becomes its index, and a missing value NaN."""
    columns = {}
    for name in study.parameters:
        known = None if study.is_numeric(name) else study.values(name)
        columns[name] = [
            np.nan if name not in values else values[name] if known is None else known.index(values[name])
            for values in study.configs.values()
        ]
    return pd.DataFrame(columns, list(study.configs))

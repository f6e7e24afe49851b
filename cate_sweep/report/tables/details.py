"""The tables behind a study's scores: intervals and tests, a search's choices, and the bias of choosing."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cate_sweep.report import wording
from cate_sweep.report.comparison import Comparison
from cate_sweep.report.document import Group, Row, Table
from cate_sweep.report.sweep import Study, Sweep, search_unit
from cate_sweep.report.tables.cells import marks, score
from cate_sweep.report.wording import CUT, MISSING, metric_name, percent


def detail_tables(sweep: Sweep, study: Study, comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """Yields the tables that `--detail` adds. Those that do not apply to the study have no rows."""
    yield from (_pooled(sweep, study, each) for each in comparisons)
    yield from (_intervals(study, each) for each in comparisons)
    if study.search is not None:
        yield _choices(sweep, study)
    yield from (_optimism(study, each) for each in comparisons)


def _pooled(sweep: Sweep, study: Study, comparison: Comparison) -> Table:
    """Returns the metric of all subjects' predictions together, for the tasks whose subjects have one label each."""

    def row(cell: Any) -> Row:
        scores = cell.pooled_by_window, cell.pooled_by_subject
        return [study.short(cell.Index), *(percent(each) + marks(cell) for each in scores)]

    tasks = [task for task in comparison.tasks if task in sweep.pools]
    groups = [Group(task, list(map(row, comparison.cells.loc[task].itertuples()))) for task in tasks]
    caption = (
        f"{metric_name(comparison.metric)} (%), pooled over subjects. By window, every test window counts. By subject,"
        " each subject counts once, with the mean probabilities of its windows."
    )
    return Table(caption, [study.heading, "by window", "by subject"], groups)


def _intervals(study: Study, comparison: Comparison) -> Table:
    """Returns the table of intervals, differences from the base config, and counts of trials."""
    paired = comparison.paired

    def row(cell: Any) -> Row:
        n, against = str(cell.n_subjects), []
        if paired:
            against = ["", ""] if cell.base else [percent(cell.delta, "+"), wording.p_value(cell.p_holm)]
            n += f" ({cell.n_paired})" if cell.n_paired != cell.n_subjects else ""
        trials = f"{cell.n_ok}/{cell.n_diverged}/{cell.n_planned}"
        return [study.short(cell.Index), n, score(cell), wording.interval(cell.ci_low, cell.ci_high), *against, trials]

    caption = f"{metric_name(comparison.metric)} (%) over n subjects."
    if paired:
        caption += " Delta: paired difference from the base config. p: permutation test, Holm-corrected in the study."
        if (comparison.cells["n_paired"] != comparison.cells["n_subjects"]).any():
            caption += " In brackets after n: the subjects that the base config has too, which the test uses."
    header = [study.heading, "n", "mean ± sd", "95% CI", *(["delta", "p"] if paired else []), "trials"]
    groups = [Group(task, list(map(row, comparison.cells.loc[task].itertuples()))) for task in comparison.tasks]
    return Table(f"{caption} Trials: ok/diverged/planned.", header, groups)


def _choices(sweep: Sweep, study: Study) -> Table:
    """Returns the table of the values that a search chose, and for which subjects or folds."""
    assert study.search is not None
    groups = []
    for task in sweep.tasks:
        trials, rows = study.search[study.search["chosen"] & (study.search["task"] == task)], []
        for label, own in trials.groupby("config", sort=False):
            unit = search_unit(own)
            names = [f"{fold:.0f}" for fold in own["fold"].unique()] if unit == "fold" else own["subject"].unique()
            chosen_for = f"{unit}s {', '.join(names)}" if len(names) > 1 else f"{unit} {names[0]}"
            if len(names) == study.trials[unit][study.trials["task"] == task].nunique():
                chosen_for = f"all {unit}s"
            mean = own.groupby("subject")["validation_score"].mean().mean()
            rows.append([study.names.config(study.configs[label]), chosen_for, percent(mean) + _cut_mark(study, task)])
        groups.append(Group(task, rows))
    caption = (
        f"What the search chose, on validation {study.selection_metric} (%)."
        " That score is the best of many, so it is too high."
    )
    return Table(caption, ["values", "chosen for", "validation"], groups, n_labels=2).without_blanks()


def _cut_mark(study: Study, task: str) -> str:
    """Returns the warning mark if any of the task's trials was split inside a recording, and otherwise ""."""
    return CUT if study.trials["cut_in_recording"][study.trials["task"] == task].any() else ""


def _optimism(study: Study, comparison: Comparison) -> Table:
    """Returns the table of how much choosing a config, or an epoch, on the test set would inflate the scores."""
    gains = comparison.cells["peeking_gain"].groupby("task").mean().dropna()
    header, captions = ["task"], []
    rows = {task: [task] for task in comparison.tasks if task in comparison.tuning or task in gains}
    if comparison.tuning:
        header += [f"best {study.heading}", "its score", "picked on others"]
        captions.append(
            f"What tuning is worth ({metric_name(comparison.metric)}, %). The best config is picked on test scores,"
            " which inflates its score. Picked on others: each subject gets the config that was best on the"
            " other subjects, which is fair."
        )
        for task, row in rows.items():
            if worth := comparison.tuning.get(task):
                tied = f" ({len(worth.best)} tie)" if len(worth.best) > 1 else ""
                row.append(study.short(worth.best[0]) + tied)
                row += [percent(each) + _cut_mark(study, task) for each in (worth.best_score, worth.picked_score)]
            else:
                row += [MISSING] * 3
    if len(gains):
        header.append("peeking")
        captions.append(
            "Peeking: the points of accuracy that choosing the epoch on the test set would have added, on average."
            " No score here includes them."
        )
        for task, row in rows.items():
            row.append(percent(gains.get(task, np.nan), "+"))
    return Table(" ".join(captions), header, [Group("", list(rows.values()))], n_labels=2 if comparison.tuning else 1)

"""The tables of a study."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cate_sweep.report import wording
from cate_sweep.report.comparison import Comparison
from cate_sweep.report.document import Group, Row, Table
from cate_sweep.report.sweep import Study, Sweep
from cate_sweep.report.wording import CUT, INCOMPLETE, MISSING, metric_name, percent

Column = tuple[Comparison, str]  # A column is one metric on one task.


def study_tables(sweep: Sweep, study: Study, comparisons: Sequence[Comparison]) -> list[Table]:
    """Returns a study's tables: scores, intervals and tests, a search's choices, and the selection bias."""
    tables = list(_overviews(sweep, study, comparisons))
    tables += [_pooled(sweep, study, each) for each in comparisons]
    tables += [_details(study, each) for each in comparisons]
    if study.search is not None:
        tables.append(_choices(sweep, study))
    tables += [_optimism(study, each) for each in comparisons]
    return [_self_contained(table, sweep) for table in tables if any(table.rows())]


def _self_contained(table: Table, sweep: Sweep) -> Table:
    """Puts the warnings into a table's caption, since a table is often pasted without the notes around it."""
    caption = f"{wording.SIMULATED}. {table.caption}" if sweep.simulated else table.caption
    numbers = "".join(cell for row in table.rows() for cell in row[table.n_labels :])
    if INCOMPLETE in numbers:
        caption += f" {INCOMPLETE} Some planned trials are left out, or diverged and count as the lowest score."
    if CUT in numbers:
        caption += f" {wording.CUT_WARNING}"
    return replace(table, caption=caption)


def _score(cell: Any) -> str:
    """Returns a cell's mean ± sd in percent, followed by its warning marks."""
    return wording.mean_sd(cell.mean, cell.sd) + _marks(cell)


def _marks(cell: Any) -> str:
    """Returns the marks that follow a score which lacks trials, or which comes from a cut recording."""
    return (INCOMPLETE if cell.n_scored < cell.n_planned else "") + (CUT if cell.cut_in_recording else "")


def _overviews(sweep: Sweep, study: Study, comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """Yields one table of configs by tasks or, for several metrics, one of configs by metrics for each task."""
    first, measure = comparisons[0], "%, mean ± sd over subjects"
    if sweep.pools and any(each.metric != "accuracy" for each in comparisons):
        measure += "; without an sd, pooled over subjects by window"
    if len(comparisons) == 1:
        caption = f"{metric_name(first.metric)} ({measure})."
        yield _overview(sweep, study, caption, {task: (first, task) for task in first.tasks})
    else:
        for task in first.tasks:
            columns = {metric_name(each.metric): (each, task) for each in comparisons}
            yield _overview(sweep, study, f"Scores on {task} ({measure}).", columns)


def _overview(sweep: Sweep, study: Study, caption: str, columns: dict[str, Column]) -> Table:
    """Returns the configs' scores, then the levels of chance, then any published scores."""
    cells = [comparison.cells.loc[task] for comparison, task in columns.values()]
    scores = [{cell.Index: _score(cell) for cell in column.itertuples()} for column in cells]
    controls = study.shuffled if "shuffled_labels" in study.parameters else ()  # they stand with the levels of chance
    labels = [label for label in study.labels if label not in controls]
    ours = [[study.short(label), *(column.get(label, "") for column in scores)] for label in labels]

    largest = [
        percent(column["largest_class"].iloc[0]) if each.metric == "accuracy" else ""
        for (each, _), column in zip(columns.values(), cells, strict=True)
    ]
    floors = [["Chance", *(percent(column["chance"].iloc[0]) for column in cells)], ["Largest class", *largest]]
    floors += _measured_chance(list(columns.values()))

    groups = [Group("", ours), Group("", floors), *_published(sweep, study, list(columns.values()))]
    return Table(caption, [study.heading, *columns], groups).without_blanks()


def _measured_chance(columns: list[Column]) -> Iterator[Row]:
    """Yields a row for each control that was trained on shuffled labels."""
    for title in dict.fromkeys(title for each, _ in columns for title in each.controls):
        scores = [{cell.Index: _score(cell) for cell in each.controls[title].itertuples()} for each, _ in columns]
        yield [
            f"Measured chance ({title})",
            *(own.get(task, "") for own, (_, task) in zip(scores, columns, strict=True)),
        ]


def _published(sweep: Sweep, study: Study, columns: list[Column]) -> Iterator[Group]:
    """Yields the scores that the search space quotes from each paper. They are not shown beside simulated data."""
    if sweep.simulated:
        return
    sources: dict[str, dict[str, dict[tuple[str, str], str]]] = {}
    for paper in sweep.manifest.published:
        if paper.study == study.name:
            for label, scores in paper.scores.items():
                row = sources.setdefault(paper.source, {}).setdefault(label, {})
                row |= {(paper.metric, task): wording.mean_sd(*np.atleast_1d(score)) for task, score in scores.items()}
    for source, configs in sources.items():
        rows = [
            [study.short(label), *(row.get((each.metric, task), "") for each, task in columns)]
            for label, row in configs.items()
        ]
        yield Group(f"Published: {source}", rows)


def _pooled(sweep: Sweep, study: Study, comparison: Comparison) -> Table:
    """Returns the metric of all subjects' predictions together, for the tasks whose subjects have one label each."""

    def row(cell: Any) -> Row:
        scores = cell.pooled_by_window, cell.pooled_by_subject
        return [study.short(cell.Index), *(percent(score) + _marks(cell) for score in scores)]

    tasks = [task for task in comparison.tasks if task in sweep.pools]
    groups = [Group(task, list(map(row, comparison.cells.loc[task].itertuples()))) for task in tasks]
    caption = (
        f"{metric_name(comparison.metric)} (%), pooled over subjects. By window, every test window counts. By subject,"
        " each subject counts once, with the mean probabilities of its windows."
    )
    return Table(caption, [study.heading, "by window", "by subject"], groups)


def _details(study: Study, comparison: Comparison) -> Table:
    """Returns the table of intervals, differences from the base config, and counts of trials."""
    paired = comparison.paired

    def row(cell: Any) -> Row:
        n, against = str(cell.n_subjects), []
        if paired:
            against = ["", ""] if cell.base else [percent(cell.delta, "+"), wording.p_value(cell.p_holm)]
            n += f" ({cell.n_paired})" if cell.n_paired != cell.n_subjects else ""
        trials = f"{cell.n_ok}/{cell.n_diverged}/{cell.n_planned}"
        return [study.short(cell.Index), n, _score(cell), wording.interval(cell.ci_low, cell.ci_high), *against, trials]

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
            unit = "fold" if own["fold"].notna().all() else "subject"
            names = [f"{fold:.0f}" for fold in own["fold"].unique()] if unit == "fold" else own["subject"].unique()
            chosen_for = f"{unit}s {', '.join(names)}" if len(names) > 1 else f"{unit} {names[0]}"
            if len(names) == study.trials[unit][study.trials["task"] == task].nunique():
                chosen_for = f"all {unit}s"
            score = own.groupby("subject")["validation_score"].mean().mean()
            rows.append([label, chosen_for, percent(score) + _cut_mark(study, task)])
        groups.append(Group(task, rows))
    caption = (
        f"What the search chose, on validation {study.selection_metric} (%)."
        " Being the best of many, that score is optimistic."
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
            " which inflates its score. Picked on others: each subject gets the config that was best on the rest."
        )
        for task, row in rows.items():
            if worth := comparison.tuning.get(task):
                tied = f" ({len(worth.best)} tie)" if len(worth.best) > 1 else ""
                row.append(study.short(worth.best[0]) + tied)
                row += [percent(score) + _cut_mark(study, task) for score in (worth.best_score, worth.picked_score)]
            else:
                row += [MISSING] * 3
    if len(gains):
        header.append("peeking")
        captions.append(
            "Peeking: the points of accuracy that the best test epoch would have added, averaged over configs."
            " No score here includes them."
        )
        for task, row in rows.items():
            row.append(percent(gains.get(task, np.nan), "+"))
    return Table(" ".join(captions), header, [Group("", list(rows.values()))], n_labels=2 if comparison.tuning else 1)

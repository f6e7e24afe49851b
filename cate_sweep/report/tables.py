"""The tables of a study."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cate_sweep.report import wording
from cate_sweep.report.comparison import Comparison
from cate_sweep.report.document import Group, Row, Table
from cate_sweep.report.sweep import Study, Sweep
from cate_sweep.report.wording import INCOMPLETE, MISSING, metric_name, percent

Column = tuple[Comparison, str]  # one metric on one task


def study_tables(sweep: Sweep, study: Study, comparisons: Sequence[Comparison]) -> list[Table]:
    tables = [*_overviews(sweep, study, comparisons), *(_details(study, each) for each in comparisons)]
    if study.search is not None:
        tables.append(_choices(sweep, study))
    tables += [_optimism(study, each) for each in comparisons]
    return [_self_contained(table, sweep) for table in tables if any(table.rows())]


def _self_contained(table: Table, sweep: Sweep) -> Table:
    """A table is pasted without the notes around it, so its caption carries the warnings."""
    caption = f"{wording.SIMULATED}. {table.caption}" if sweep.simulated else table.caption
    if any(cell.endswith(INCOMPLETE) for row in table.rows() for cell in row[table.n_labels :]):
        caption += f" {INCOMPLETE} Some planned trials have no score."
    return replace(table, caption=caption)


def _score(cell: Any) -> str:
    return wording.mean_sd(cell.mean, cell.sd) + (INCOMPLETE if cell.n_scored < cell.n_planned else "")


def _overviews(sweep: Sweep, study: Study, comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """Configs by tasks, or, for several metrics, configs by metrics for each task."""
    first, measure = comparisons[0], "%, mean ± sd over subjects"
    if len(comparisons) == 1:
        caption = f"{metric_name(first.metric)} ({measure})."
        yield _overview(sweep, study, caption, {task: (first, task) for task in first.tasks})
    else:
        for task in first.tasks:
            columns = {metric_name(each.metric): (each, task) for each in comparisons}
            yield _overview(sweep, study, f"Scores on {task} ({measure}).", columns)


def _overview(sweep: Sweep, study: Study, caption: str, columns: dict[str, Column]) -> Table:
    cells = [comparison.cells.loc[task] for comparison, task in columns.values()]
    scores = [{cell.Index: _score(cell) for cell in column.itertuples()} for column in cells]
    ours = [[study.short(label), *(column.get(label, "") for column in scores)] for label in study.labels]

    majority = study.trials.groupby(["task", "subject"])["majority_share"].mean().groupby("task").mean()
    largest = [percent(majority[task]) if each.metric == "accuracy" else "" for each, task in columns.values()]
    floors = [["Chance", *(percent(column["chance"].iloc[0]) for column in cells)], ["Largest class", *largest]]

    groups = [Group("", ours), Group("", floors), *_published(sweep, study, list(columns.values()))]
    return Table(caption, [study.heading, *columns], groups).without_blanks()


def _published(sweep: Sweep, study: Study, columns: list[Column]) -> Iterator[Group]:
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


def _details(study: Study, comparison: Comparison) -> Table:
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
    assert study.search is not None
    groups = []
    for task in sweep.tasks:
        trials, rows = study.search[study.search["chosen"] & (study.search["task"] == task)], []
        for label, own in trials.groupby("config", sort=False):
            scores = own.groupby("subject", sort=False)["validation_accuracy"].mean()
            subjects = f"subject{'s' * (len(scores) > 1)} {', '.join(scores.index)}"
            if len(scores) == study.trials["subject"][study.trials["task"] == task].nunique():
                subjects = "all subjects"
            rows.append([label, subjects, percent(scores.mean())])
        groups.append(Group(task, rows))
    caption = "What the search chose, on validation accuracy (%). Being the best of many, that score is optimistic."
    return Table(caption, ["values", "chosen for", "validation"], groups, n_labels=2).without_blanks()


def _optimism(study: Study, comparison: Comparison) -> Table:
    """What choosing a config, or an epoch, on the test set would seem to be worth."""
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
                row += [study.short(worth.best[0]) + tied, percent(worth.best_score), percent(worth.picked_score)]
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

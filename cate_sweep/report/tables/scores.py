"""A study's main table: each config's mean and spread, beside the levels of chance and any published scores."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cate_sweep.report import wording
from cate_sweep.report.comparison import Comparison
from cate_sweep.report.document import Group, Row, Table
from cate_sweep.report.sweep import Study, Sweep
from cate_sweep.report.tables.cells import score, star, star_key
from cate_sweep.report.wording import metric_name, percent
from cate_sweep.text import counted

Column = tuple[Comparison, str]  # A column is one metric on one task.


def score_tables(sweep: Sweep, study: Study, comparisons: Sequence[Comparison], detail: bool) -> Iterator[Table]:
    """Yields one table of configs by tasks or, for several metrics, one of configs by metrics for each task.

    With `detail` the scores have two decimals and no stars, since a table of p-values follows.
    """
    first = comparisons[0]
    if len(comparisons) == 1:
        yield _table(sweep, study, metric_name(first.metric), {task: (first, task) for task in first.tasks}, detail)
    else:
        for task in first.tasks:
            columns = {metric_name(each.metric): (each, task) for each in comparisons}
            yield _table(sweep, study, f"Scores on {task}", columns, detail)


def _table(sweep: Sweep, study: Study, title: str, named: dict[str, Column], detail: bool) -> Table:
    """Returns the configs' scores, then the levels of chance, then any published scores."""
    columns, decimals = list(named.values()), 2 if detail else 1
    cells = [comparison.cells.loc[task] for comparison, task in columns]
    scores = [
        {cell.Index: score(cell, decimals) + ("" if detail else star(cell)) for cell in column.itertuples()}
        for column in cells
    ]
    controls = study.shuffled if "shuffled_labels" in study.parameters else ()  # they stand with the levels of chance
    labels = [label for label in study.labels if label not in controls]
    ours = [[study.short(label), *(column.get(label, "") for column in scores)] for label in labels]

    chance = [percent(column["chance"].iloc[0], decimals=decimals) for column in cells]
    largest = [
        percent(column["largest_class"].iloc[0], decimals=decimals) if each.metric == "accuracy" else ""
        for (each, _), column in zip(columns, cells, strict=True)
    ]
    floors = [["Chance", *chance]]
    if detail or any(share not in ("", level, wording.MISSING) for share, level in zip(largest, chance, strict=True)):
        floors.append(["Largest class", *largest])
    floors += _measured_chance(columns, decimals)

    caption = f"{title} (%){_measure(cells)}."
    if sweep.pools and any(each.metric != "accuracy" for each, _ in columns):
        caption += " A score without an sd is pooled over all subjects' windows."
    groups = [Group("", ours), Group("", floors), *_published(sweep, study, columns, decimals)]
    key = [] if detail else star_key(each for each, _ in columns)
    return Table(caption, [study.heading, *named], groups, key=key).without_blanks()


def _measure(cells: list[pd.DataFrame]) -> str:
    """Returns the end of a caption, such as ", mean ± sd over 9 subjects"."""
    counts = {n for column in cells for n in column["n_subjects"] if n}
    if counts == {1}:
        return " of one subject"
    if len(counts) > 1:
        return f", mean ± sd over {min(counts):,} to {max(counts):,} subjects"
    return f", mean ± sd over {counted(max(counts), 'subject') if counts else 'subjects'}"


def _measured_chance(columns: list[Column], decimals: int) -> Iterator[Row]:
    """Yields a row for each control that was trained on shuffled labels."""
    for title in dict.fromkeys(title for each, _ in columns for title in each.controls):
        scores = [
            {cell.Index: score(cell, decimals) for cell in each.controls[title].itertuples()} for each, _ in columns
        ]
        yield [
            f"Measured chance ({title})",
            *(own.get(task, "") for own, (_, task) in zip(scores, columns, strict=True)),
        ]


def _published(sweep: Sweep, study: Study, columns: list[Column], decimals: int) -> Iterator[Group]:
    """Yields the scores that the search space quotes from each paper. They are not shown beside simulated data."""
    if sweep.simulated:
        return
    sources: dict[str, dict[str, dict[tuple[str, str], str]]] = {}
    for paper in sweep.manifest.published:
        if paper.study == study.name:
            for label, scores in paper.scores.items():
                row = sources.setdefault(paper.source, {}).setdefault(label, {})
                for task, figures in scores.items():
                    mean, sd, *_ = *np.atleast_1d(figures), np.nan
                    row[paper.metric, task] = wording.mean_sd(mean, sd, decimals)
    for source, configs in sources.items():
        rows = [
            [study.short(label), *(row.get((each.metric, task), "") for each, task in columns)]
            for label, row in configs.items()
        ]
        yield Group(f"Published: {source}", rows)

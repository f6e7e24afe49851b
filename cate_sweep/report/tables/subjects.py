"""The table of subjects by configs, with their mean below, that BCI papers print."""

from collections.abc import Iterator, Sequence

from cate_sweep.report.comparison import Comparison
from cate_sweep.report.document import Group, Table
from cate_sweep.report.subjects import subject_scores
from cate_sweep.report.sweep import Study, Sweep
from cate_sweep.report.tables.cells import marks, star, star_key
from cate_sweep.report.wording import metric_name, percent


def subject_tables(sweep: Sweep, study: Study, comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """Yields a table for each metric and task."""
    for comparison in comparisons:
        scores = subject_scores(study, comparison)
        for task in comparison.tasks:
            cells = list(comparison.cells.loc[task].itertuples())
            rows: dict[str, dict[str, str]] = {}
            for own in scores[scores["task"] == task].itertuples():
                rows.setdefault(own.subject, {})[own.config] = percent(own.score, decimals=1) + marks(own)
            subjects = [[subject, *(row.get(cell.Index, "") for cell in cells)] for subject, row in rows.items()]
            totals = [["Mean", *(percent(cell.mean, decimals=1) + marks(cell) + star(cell) for cell in cells)]]
            caption = f"{metric_name(comparison.metric)} (%) of each subject on {task}"
            caption += f", by {study.heading}." if len(cells) > 1 else "."
            if task in sweep.pools and comparison.metric != "accuracy":
                subjects, totals[0][0] = [], "Pooled"
                caption += " A subject has one label, and so no score of its own in this metric."
            elif len(subjects) > 1:
                totals.append(["SD", *(percent(cell.sd, decimals=1) for cell in cells)])
            header = ["subject", *(study.short(cell.Index) for cell in cells)]
            groups = [Group("", subjects), Group("", totals)]
            yield Table(caption, header, groups, key=star_key([comparison])).without_blanks()

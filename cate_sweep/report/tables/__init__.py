"""Decides which tables a study gets."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from cate_sweep.report import wording
from cate_sweep.report.comparison import Comparison
from cate_sweep.report.document import Table
from cate_sweep.report.sweep import Study, Sweep
from cate_sweep.report.tables.details import detail_tables
from cate_sweep.report.tables.scores import score_tables
from cate_sweep.report.tables.subjects import subject_tables


def study_tables(
    sweep: Sweep, study: Study, comparisons: Sequence[Comparison], detail: bool = False, by_subject: bool = False
) -> list[Table]:
    """Returns a study's scores, by config or by subject. With `detail`, the tables of intervals and tests follow."""
    scores: Iterable[Table] = (
        subject_tables(sweep, study, comparisons) if by_subject else score_tables(sweep, study, comparisons, detail)
    )
    tables = [*scores, *(detail_tables(sweep, study, comparisons) if detail else ())]
    return [_self_contained(table, sweep) for table in tables if any(table.rows())]


def _self_contained(table: Table, sweep: Sweep) -> Table:
    """Adds the warnings to a table, since a table is often pasted without the notes around it."""
    caption = f"{wording.SIMULATED}. {table.caption}" if sweep.simulated else table.caption
    numbers = "".join(cell for row in table.rows() for cell in row[table.n_labels :])
    warnings = [warning for mark, warning in wording.WARNINGS.items() if mark in numbers]
    return replace(table, caption=caption, key=[*table.key, *warnings])

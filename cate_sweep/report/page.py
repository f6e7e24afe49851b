"""Writes the report: one self-contained HTML file, and each of its figures as a file too."""

from collections.abc import Sequence
from pathlib import Path

from cate_sweep.files import atomic
from cate_sweep.report.formats import html
from cate_sweep.report.paragraph import methods_paragraph
from cate_sweep.report.summary import summarize
from cate_sweep.report.tables import study_tables
from cate_sweep.store import Results
from cate_sweep.store.format import REPORT_FILES


def write_report(results: Results, metrics: str | Sequence[str] = ("accuracy",)) -> Path:
    """Writes `report.html` and `report-figures/` into the sweep's folder, and returns the path of the former.

    Args:
        results: The sweep, which may still be running.
        metrics: One metric's name, or several. The tables show all, and the figures the first.

    Example:
        write_report(Results("results/ablation"))
    """
    from cate_sweep.report.figures import draw_all  # Matplotlib is slow to import, and `summarize` has no use for it

    summary = summarize(results, metrics)
    sweep = summary.sweep
    folded = [
        {
            "Each subject's score": study_tables(sweep, study, summary.comparisons[study.name], by_subject=True),
            "Intervals, tests and trials": study_tables(sweep, study, summary.comparisons[study.name], detail=True),
        }
        for study in sweep.studies
    ]
    path, figures = (results.folder / name for name in REPORT_FILES)
    page = html.render(
        "report.html",
        document=summary.document,
        figures=draw_all(results, summary, figures),
        folded=folded,
        methods=methods_paragraph(results, sweep),
    )
    with atomic(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path

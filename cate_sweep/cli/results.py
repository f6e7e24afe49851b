"""The commands that read a sweep's results."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

_NEWEST = "the newest in results/"

Folder = Annotated[Path | None, typer.Argument(metavar="RESULTS", help="A sweep's folder.", show_default=_NEWEST)]
Metrics = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="accuracy, balanced_accuracy, kappa, average_precision (of the rarer of two classes), or a macro"
        " average: precision, f1, auroc or auprc. Repeat it for several.",
        show_default="accuracy",
    ),
]


def summarize(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[RESULTS]...", help="A sweep's folder. Several are compared with the first.", show_default=_NEWEST
        ),
    ] = None,
    detail: Annotated[bool, typer.Option("--detail", help="Add intervals, p-values, trials and every note.")] = False,
    by: Annotated[str | None, typer.Option(metavar="subject", help="Give each subject a row.")] = None,
    format: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="table, markdown, latex, html, csv, or yaml for the config that a search chose."
        ),
    ] = "table",
    metric: Metrics = None,
    study: Annotated[str | None, typer.Option(metavar="NAME", help="Summarize only this study.")] = None,
) -> None:
    """Print a table of each study's scores, and mark the significant differences."""
    from cate_sweep.report import summarize

    summary = summarize(folders or "results", metric or ["accuracy"], study, detail=detail, by=by)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 80
    typer.echo(summary.render(format, width), nl=False)
    if format == "csv":  # a CSV file has no place for the notes
        typer.echo(summary.caveats(), err=True, nl=False)


def report(folder: Folder = None, metric: Metrics = None) -> None:
    """Write report.html, with tables, figures and a paragraph of methods, into the sweep's folder."""
    from cate_sweep.report import write_report
    from cate_sweep.store import Results

    typer.echo(f"Wrote {write_report(Results(folder), metric or ['accuracy'])}", err=True)

"""The commands that read a sweep's results."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

Folder = Annotated[
    Path | None, typer.Argument(metavar="RESULTS", help="A sweep's folder.", show_default="the newest in results/")
]


def summarize(
    folder: Folder = None,
    format: Annotated[str, typer.Option(metavar="table|markdown|latex|csv", help="The output format.")] = "table",
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="accuracy, balanced_accuracy, kappa, average_precision (of the rarer of two classes), or a macro"
            " average: precision, f1, auroc or auprc. Repeat it for several.",
            show_default="accuracy",
        ),
    ] = None,
    study: Annotated[str | None, typer.Option(metavar="NAME", help="Summarize only this study.")] = None,
) -> None:
    """Print each study's scores, with intervals and paired tests."""
    from cate_sweep.report import summarize
    from cate_sweep.store import Results

    summary = summarize(Results(folder), metric or ["accuracy"], study)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 80
    typer.echo(summary.render(format, width), nl=False)
    if format == "csv":  # a CSV file has no place for the notes
        typer.echo(summary.caveats(), err=True, nl=False)


def report(folder: Folder = None) -> None:
    """Write report.html, with tables, figures and a paragraph of methods, into the sweep's folder."""
    from cate_sweep.report import write_report
    from cate_sweep.store import Results

    typer.echo(f"Wrote {write_report(Results(folder))}", err=True)

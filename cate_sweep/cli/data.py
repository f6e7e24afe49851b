"""`cate-sweep data`: check and simulate datasets."""

from pathlib import Path
from typing import Annotated

import typer

from cate_sweep.errors import InputError

app = typer.Typer(help="Check datasets, or simulate the built-in ones.", no_args_is_help=True)


@app.command()
def check(
    path: Annotated[Path, typer.Argument(metavar="DIR|SPACE", help="A folder of data, or a search space.")],
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", envvar="CATE_SWEEP_DATA", help="Where a search space's built-in datasets lie."),
    ] = None,
) -> None:
    """Show what was found, and what is wrong with it."""
    from rich.console import Console
    from rich.table import Column, Table

    from cate_sweep.data.check import check

    findings = check(path, data)
    console = Console(markup=False, emoji=False, highlight=False)
    for name, facts in findings.datasets.items():
        table = Table(Column(style="dim"), Column(overflow="fold"), box=None, show_header=False)
        for row in facts.items():
            table.add_row(*row)
        console.print(name, style="bold")
        console.print(table)
    if findings.problems:
        raise InputError("\n".join(findings.problems))


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that holds no real data.")],
    dataset: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this one. Can be repeated.")] = None,
    small: Annotated[bool, typer.Option("--small", help="The size of the demo's corpora.")] = False,
    seed: Annotated[int, typer.Option(help="Another seed gives other subjects.")] = 0,
) -> None:
    """Write simulated corpora, at full size and in the layouts of the real downloads."""
    from cate_sweep.data import BUILT_IN, simulate

    simulate(folder, dataset or BUILT_IN, small=small, seed=seed)
    typer.echo(f"Simulated {', '.join(dataset or BUILT_IN)} under {folder}. Use them with --data {folder}.", err=True)

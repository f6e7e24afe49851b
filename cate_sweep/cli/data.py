"""`cate-sweep data`: check and simulate datasets."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cate_sweep.errors import InputError
from cate_sweep.text import escaped_lines

app = typer.Typer(help="Check datasets, or simulate the built-in ones.", no_args_is_help=True)


@app.command()
def check(
    path: Annotated[Path, typer.Argument(metavar="DIR|SPACE", help="A folder of data, or a search space.")],
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder that holds a search space's built-in datasets."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, keyed by dataset.")] = False,
) -> None:
    """Show what was found. It also says what was left out or repaired, and what is wrong."""
    from rich.console import Console
    from rich.table import Column, Table

    from cate_sweep.cli.data_check import check
    from cate_sweep.cli.data_facts import as_object, as_rows

    findings = check(path, data)
    if as_json:
        typer.echo(json.dumps({name: as_object(*found) for name, found in findings.datasets.items()}, indent=2))
    else:
        console = Console(markup=False, emoji=False, highlight=False)
        for name, found in findings.datasets.items():
            table = Table(Column(style="dim"), Column(overflow="fold"), box=None, show_header=False)
            for row in as_rows(*found).items():
                table.add_row(*map(escaped_lines, row))
            console.print(escaped_lines(name), style="bold")
            console.print(table)
    if findings.problems:
        raise InputError("\n".join(findings.problems))


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that holds no real data.")],
    dataset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Simulate only this dataset. Repeatable.")
    ] = None,
    small: Annotated[bool, typer.Option("--small", help="Make them as small as those of --demo.")] = False,
    seed: Annotated[int, typer.Option(help="The random seed of the simulation.")] = 0,
) -> None:
    """Write simulated corpora in the layouts of the real downloads. The largest are full-size only when named."""
    from cate_sweep.data import BUILT_IN
    from cate_sweep.data.simulator import large_datasets, simulate

    simulate(folder, dataset or None, small=small, seed=seed)
    typer.echo(f"Simulated {', '.join(dataset or BUILT_IN)} under {folder}. Use them with --data {folder}.", err=True)
    if not (dataset or small):
        names = ", ".join(large_datasets())
        typer.echo(f"Of those, {names} are small. For gigabytes of one at full size, name it with --dataset.", err=True)

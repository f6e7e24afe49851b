"""Commands that start a sweep."""

import signal
from pathlib import Path
from typing import Annotated, Any

import typer

import cate_sweep
from cate_sweep.text import escaped_lines

DataOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder of the built-in datasets. Or set CATE_SWEEP_DATA.")
]


def run(
    space: Annotated[Path, typer.Argument(help="The search space, a YAML file.")],
    data: DataOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder for the results. By default, results/<name>.")
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Run a small version of the sweep on simulated data.")] = False,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Override a value for this run, as in params.lr=1e-3. Repeatable."
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything and train nothing.")] = False,
    executor: Annotated[
        str, typer.Option(metavar="auto|ray|local", help="local trains in this process, for debugging.")
    ] = "auto",
    address: Annotated[str | None, typer.Option(help="A Ray cluster to join, such as auto.")] = None,
    pack: Annotated[
        int | None,
        typer.Option(metavar="N", help="The most trials that one worker trains together. Automatic by default."),
    ] = None,
    cpus: Annotated[int | None, typer.Option(metavar="N", help="Use only N of this machine's cores.")] = None,
    gpus: Annotated[
        str | None, typer.Option(metavar="0,1", help="Use only these GPUs, as nvidia-smi numbers them.")
    ] = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write curves and hyperparameters into tensorboard/ in the results.")
    ] = False,
) -> None:
    """Train the trials of a search space. Running it again trains only what is missing."""
    options: dict[str, Any] = {"data": data, "out": out, "demo": demo, "overrides": overrides or ()}
    options |= {
        "executor": executor,
        "address": address,
        "pack": pack,
        "cpus": cpus,
        "gpus": gpus,
        "tensorboard": tensorboard,
    }
    if dry_run:
        print(escaped_lines(cate_sweep.dry_run(space, **options)))
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        cate_sweep.run(space, **options)
    except KeyboardInterrupt:
        typer.echo("Stopped. Finished trials are kept; the same command goes on from here.", err=True)
        raise typer.Exit(130) from None


def methods(name: Annotated[str | None, typer.Argument(help="One method, or yours as file.py:Class.")] = None) -> None:
    """List the methods and protocols, with their parameters and defaults."""
    from cate_sweep.cli.listing import list_parameters

    print(list_parameters(name))


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Copy the example search spaces and cluster files into a folder."""
    from cate_sweep.cli.examples import copy_templates

    for path, written in copy_templates(folder):
        typer.echo(f"{'wrote' if written else 'kept your'} {path}", err=True)

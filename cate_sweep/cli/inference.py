"""Commands that put one trial's model to use."""

from pathlib import Path
from typing import Annotated

import typer

import cate_sweep
from cate_sweep.cli.results import Folder

Choice = Annotated[str | None, typer.Option(rich_help_panel="Which trial: give as many as it takes")]


def export(
    folder: Folder = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path("model.safetensors"),
    study: Choice = None,
    config: Choice = None,
    task: Choice = None,
    subject: Choice = None,
    session: Choice = None,
    fold: Choice = None,
    seed: Choice = None,
    trial: Choice = None,
    method: Annotated[
        str | None, typer.Option(metavar="FILE.py:CLASS", help="Your method's file, if it has moved.")
    ] = None,
) -> None:
    """Write one trial's model, with its preprocessing, scaling, channels and classes."""
    selection = {"study": study, "config": config, "task": task, "subject": subject, "session": session}
    selection |= {"fold": fold, "seed": seed}
    typer.echo(f"Wrote {cate_sweep.export(folder, out, **selection, trial=trial, method=method)}", err=True)


def predict(
    model: Annotated[Path, typer.Argument(help="A file from 'export'.")],
    recording: Annotated[Path, typer.Argument(help="A recording, or a feature table.")],
    method: Annotated[
        str | None, typer.Option(metavar="FILE.py:CLASS", help="The model's method, if it is your own.")
    ] = None,
    event: Annotated[list[str] | None, typer.Option(help="An annotation that starts a clip. Repeatable.")] = None,
    units: Annotated[
        str | None, typer.Option(help="The unit of its numbers, such as uV, if its header is wrong.")
    ] = None,
    sfreq: Annotated[float | None, typer.Option(help="The rate in Hz of a headset's text export.")] = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="Label all of it, window after window, whatever part training used.")
    ] = False,
) -> None:
    """Label a new recording with an exported model. Prints CSV."""
    from cate_sweep.report.formats import csv

    labels = cate_sweep.predict(model, recording, method=method, events=event, units=units, sfreq=sfreq, whole=whole)
    typer.echo(csv.render(labels), nl=False)

"""`cate-sweep doctor`."""

import textwrap

import typer


def doctor() -> None:
    """Check that this machine can run a sweep, on each of its devices, and say what to fix. Takes about a minute."""
    from cate_sweep.doctor.checks import findings

    problems = 0
    for finding in findings():
        start = f"{finding.level:<8}{finding.topic:<10}"
        typer.echo(textwrap.fill(finding.text, 120, initial_indent=start, subsequent_indent=" " * len(start)))
        problems += finding.level == "problem"
    if problems:
        typer.echo("A sweep cannot run here with its default settings. Each problem above says what to do.")
        raise typer.Exit(1)
    typer.echo("A sweep can run here.")

"""The `cate-sweep` command: parse, call, print."""

import logging
import sys

import typer

from cate_sweep.cli import data, inference, results, sweeps
from cate_sweep.errors import Incomplete, InputError

app = typer.Typer(
    help="Hyperparameter and ablation sweeps of EEG decoders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    sweeps.run,
    results.summarize,
    results.report,
    inference.export,
    inference.predict,
    sweeps.methods,
    sweeps.init,
):
    app.command()(command)
app.add_typer(data.app, name="data")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log = logging.getLogger("cate_sweep")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    try:
        app()
    except InputError as error:
        _leave(2, error)
    except Incomplete as error:
        _leave(1, error)
    except OSError as error:  # a full disk, a folder that may not be written
        _leave(1, f"{error.filename or 'A file'} failed: {error.strerror or error}. Mend that, and run again to go on.")


def _leave(status: int, message: object) -> None:
    text = "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in str(message))
    print(f"Error: {text}", file=sys.stderr)
    sys.exit(status)

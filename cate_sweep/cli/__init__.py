"""The `cate-sweep` command. Each subcommand parses its arguments, calls the library and prints the result."""

import gc
import logging
import sys
from typing import Annotated

import typer

from cate_sweep.cli import data, doctor, inference, results, status, sweeps
from cate_sweep.errors import Incomplete, InputError
from cate_sweep.text import escaped_lines

app = typer.Typer(
    help="Hyperparameter and ablation sweeps of EEG decoders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # the other layout shows "<bool>" beside each flag, as if it took a value
)
for command in (
    sweeps.run,
    status.status,
    results.summarize,
    results.report,
    inference.export,
    inference.predict,
    sweeps.methods,
    sweeps.init,
    doctor.doctor,
):
    app.command(short_help=str(command.__doc__).partition(". ")[0].removesuffix(".") + ".")(command)
app.add_typer(data.app, name="data")


class _Messages(logging.StreamHandler):
    """Prints the package's log to standard error, with control characters escaped."""

    def format(self, record: logging.LogRecord) -> str:
        return escaped_lines(super().format(record))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"cate-sweep {version('cate-sweep')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Takes the options that come before a subcommand."""


def main() -> None:
    """Runs the command, and turns the errors that users can mend into one message and an exit status."""
    gc.set_threshold(100_000)  # imports make no garbage, yet searching for it often takes a fifth of their time
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log = logging.getLogger("cate_sweep")
    log.setLevel(logging.INFO)
    log.addHandler(_Messages())
    log.propagate = False
    try:
        app()
    except InputError as error:
        _exit_with(2, error)
    except Incomplete as error:
        _exit_with(1, error)
    except OSError as error:  # a full disk, a folder that may not be written
        _exit_with(
            1, f"{error.filename or 'A file'} failed: {error.strerror or error}. Once that is fixed, run it again."
        )
    finally:
        if "triton" not in sys.modules:  # PyTorch's GPU compiler, which would list its frozen objects as leaks
            gc.freeze()  # Python would otherwise search all that was imported several times as it exits


def _exit_with(status: int, message: object) -> None:
    """Prints an error to standard error, with control characters escaped, and exits with this status."""
    print(f"Error: {escaped_lines(str(message))}", file=sys.stderr)
    sys.exit(status)

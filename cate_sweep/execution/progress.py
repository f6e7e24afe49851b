"""Shows progress on standard error: as a bar on a terminal, and as an occasional line in a log."""

import io
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_LINE_SECONDS = 30


@contextmanager
def diverted(path: Path) -> Iterator[None]:
    """Sends standard output and standard error to a file, apart from cate-sweep's own log messages."""
    with ExitStack() as stack:
        if not (log := logging.getLogger("cate_sweep")).hasHandlers():
            log.addHandler(handler := logging.StreamHandler())
            stack.callback(log.removeHandler, handler)
        file: Any = _Log(path)
        stack.enter_context(redirect_stdout(file))
        stack.enter_context(redirect_stderr(file))
        yield


class _Log(io.TextIOBase):
    """A text stream that appends to a file.

    It can be written to for ever, since libraries keep the streams that they find, and it ignores a full disk.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()

    def write(self, text: str) -> int:
        with suppress(OSError), self._path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)
        return len(text)


class Tally(NamedTuple):
    """The counts of trials that the display shows."""

    done: int
    planned: int
    failed: int
    share: float  # how much of this run's work is done, from 0 to 1


class Display:
    """Shows a run's progress and the time left, while its `with` block lasts."""

    def __init__(self) -> None:
        self._console = Console(file=sys.stderr)  # keeps the real stream while `diverted` replaces it
        columns = BarColumn(24), TimeElapsedColumn(), TextColumn("{task.description}")
        self._bar = Progress(
            *columns,
            console=self._console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=1)
        self._printed = time.monotonic()
        self._first: tuple[float, float] | None = None  # the time and share at the first sign of progress

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.live.stop()

    def show(self, tally: Tally) -> None:
        """Updates the bar or, where standard error is no terminal, prints a line every 30 seconds."""
        now = time.monotonic()
        text = f"{tally.done:,}/{tally.planned:,} trials, {tally.failed:,} failed"
        if self._first is None and tally.share:
            self._first = now, tally.share
        elif self._first and tally.share > self._first[1]:
            left = (now - self._first[0]) * (1 - tally.share) / (tally.share - self._first[1])
            text += f", about {timedelta(seconds=round(max(left, 0)))} left"
        self._bar.update(self._task, completed=tally.share, description=text)
        if self._bar.disable and now - self._printed >= _LINE_SECONDS:
            self._printed = now
            self._console.print(text, highlight=False)

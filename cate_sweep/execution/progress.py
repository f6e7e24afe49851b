"""Shows progress on standard error: as a bar on a terminal, and as an occasional line in a log."""

import sys
import time
from datetime import timedelta
from typing import NamedTuple, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_LINE_SECONDS = 30


class Tally(NamedTuple):
    """The counts of trials that the display shows."""

    done: int
    planned: int
    failed: int
    share: float  # how much of this run's work is done, from 0 to 1
    seconds_left: float | None


class Display:
    """Shows a run's progress and the time left, while its `with` block lasts."""

    def __init__(self, bar: bool = True) -> None:
        self._console = Console(file=sys.stderr)  # keeps the real stream while `diverted` replaces it
        columns = BarColumn(24), TimeElapsedColumn(), TextColumn("{task.description}")
        self._bar = Progress(
            *columns,
            console=self._console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not (bar and self._console.is_terminal),
        )
        self._task = self._bar.add_task("starting", total=1)
        self._printed = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.live.stop()

    def show(self, tally: Tally) -> None:
        """Updates the bar or, where standard error is no terminal, prints a line every 30 seconds."""
        now = time.monotonic()
        text = f"{tally.done:,}/{tally.planned:,} trials, {tally.failed:,} failed"
        if tally.seconds_left is not None:
            text += f", about {timedelta(seconds=round(tally.seconds_left))} left"
        self._bar.update(self._task, completed=tally.share, description=text)
        if self._bar.disable and now - self._printed >= _LINE_SECONDS:
            self._printed = now
            self._console.print(text, highlight=False)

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


class TimeLeft:
    """Estimates the time left from the pace since the first sign of progress, which leaves out the start-up."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None  # the time and the share at that sign

    def estimate(self, share: float) -> float | None:
        """Takes the share of the work that is done now, and returns the seconds left once there is a pace."""
        now = time.monotonic()
        if self._first is None and share:
            self._first = now, share
        if self._first and share > self._first[1]:
            return max((now - self._first[0]) * (1 - share) / (share - self._first[1]), 0)
        return None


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

    def show(self, tally: Tally, seconds_left: float | None) -> None:
        """Updates the bar or, where standard error is no terminal, prints a line every 30 seconds."""
        now = time.monotonic()
        text = f"{tally.done:,}/{tally.planned:,} trials, {tally.failed:,} failed"
        if seconds_left is not None:
            text += f", about {timedelta(seconds=round(seconds_left))} left"
        self._bar.update(self._task, completed=tally.share, description=text)
        if self._bar.disable and now - self._printed >= _LINE_SECONDS:
            self._printed = now
            self._console.print(text, highlight=False)

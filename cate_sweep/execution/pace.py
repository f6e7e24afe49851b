"""Estimates the time that a run has left, from its pace so far."""

import time

# Workers report in bursts, so a pace over less time than this could be many times too fast.
_SHORTEST_SECONDS = 10


class Pace:
    """How fast a run gets through its work. Work is counted in the seconds that `Costs` estimates for it.

    The clock starts with the first work that is reported, which leaves out the start-up.
    """

    def __init__(self) -> None:
        self._started: float | None = None
        self._work = 0.0

    def add(self, work: float) -> None:
        """Counts work that has just been done."""
        if self._started is None:
            self._started = time.monotonic()
        else:
            self._work += work

    def seconds_for(self, work: float) -> float | None:
        """Returns how long this much work will take, or None if it is too early to tell."""
        if self._started is None or self._work <= 0:
            return None
        elapsed = time.monotonic() - self._started
        return max(work, 0) * elapsed / self._work if elapsed >= _SHORTEST_SECONDS else None

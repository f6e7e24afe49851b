"""The exceptions that are shown to users as a message, without a traceback, and a helper for misspelled names."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class InputError(Exception):
    """A mistake in a search space, its data or a method. The message names the file, the cause and what to do."""


class Mismatch(InputError):
    """A method, a protocol and the data do not go together. The plan adds the changes to the first two that would work.

    So the message gives the cause, and any remedy in the data. If it is a method that refuses, `method` is its name
    and `signal` what it reads.
    """

    def __init__(self, message: str, method: str | None = None, signal: str = "features") -> None:
        super().__init__(message)
        self.method, self.signal = method, signal


class Incomplete(Exception):
    """Raised if some trials of a sweep could not run, or all diverged. `results` holds the trials that did end."""

    def __init__(self, message: str, results: Any) -> None:
        super().__init__(message)
        self.results = results


def suggest(word: object, known: Iterable[object]) -> str:
    """Returns "Did you mean ...?" with the known name closest to `word` or, if none is close, a list of up to 40."""
    names = list(dict.fromkeys(map(str, known)))
    if nearest := get_close_matches(str(word).lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names[:40])}{', ...' if len(names) > 40 else ''}."

"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class InputError(Exception):
    """A mistake in a search space, its data or a method. The message names the file, the cause and what to do."""


class Incomplete(Exception):
    """A sweep that ended without a score for every trial. `results` holds those that it has."""

    def __init__(self, message: str, results: Any) -> None:
        super().__init__(message)
        self.results = results


def suggest(word: object, known: Iterable[object]) -> str:
    """Returns a sentence that offers the known name nearest to `word`, or else lists the known names."""
    names = [str(name) for name in known]
    if nearest := get_close_matches(str(word).lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names[:40])}{', ...' if len(names) > 40 else ''}."

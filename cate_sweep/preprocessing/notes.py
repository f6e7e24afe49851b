"""Shortens a corpus's notes on what was left out or repaired, for a run and its summary to show."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from cate_sweep.data.corpus import Corpus

_BRIEF_NOTES = 10


def brief_notes(corpus: Corpus) -> list[str]:
    """Returns a corpus's first ten notes, with repeated ones merged, and then a count of any others."""
    notes = _merged(corpus.notes)
    if len(notes) <= _BRIEF_NOTES:
        return list(notes)
    rest = f"{corpus.name}: {len(notes) - _BRIEF_NOTES} more notes, which 'cate-sweep data check' lists."
    return [*notes[:_BRIEF_NOTES], rest]


def without_folders(note: str, folders: Iterable[Path]) -> str:
    """Returns a note with its paths relative to these folders, since a summary is pasted into papers."""
    for folder in sorted(folders, key=lambda folder: -len(folder.parts)):
        if folder.is_absolute() and folder.name:
            note = note.replace(f"{folder}{os.sep}", "")
    return note


def log_notes(corpus: Corpus) -> None:
    """Logs a corpus's brief notes as warnings."""
    for note in brief_notes(corpus):
        logging.getLogger(__name__).warning(note)


def _merged(notes: Sequence[str]) -> tuple[str, ...]:
    """Returns the notes, with any that more than three files share, such as a header warning, merged into one."""
    sources: dict[str, list[str]] = {}
    for note in notes:
        source, _, text = note.partition(": ")
        sources.setdefault(text, []).append(source)
    merged = []
    for text, own in sources.items():
        named = own if len(own) <= 3 else [f"{own[0]}, and {len(own) - 1} more files like it"]
        merged += [f"{source}: {text}" if text else source for source in named]
    return tuple(merged)

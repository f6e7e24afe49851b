"""What `cate-sweep data check` says of a dataset, as a table or as JSON."""

from collections import Counter
from typing import Any

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.preprocessing.notes import brief_notes
from cate_sweep.preprocessing.samples import starts


def as_object(corpus: Corpus, sfreq: float | None) -> dict[str, Any]:
    """Returns what `--json` prints for one dataset."""
    return {
        "channels": list(corpus.channels),
        "sfreq": sfreq,
        "subjects": len(corpus.subjects),
        "sessions": corpus.sessions,
        "clips": _clips_by_class(corpus),
        "windows": len(corpus.x),
        "bands": list(corpus.bands),
        "simulated": corpus.simulated,
        "left_out": list(corpus.notes),
    }


def as_rows(corpus: Corpus, sfreq: float | None) -> dict[str, str]:
    """Returns the lines of one dataset's table, by their headings."""
    subjects, sessions, first_rows = corpus.subjects, corpus.sessions, _clip_rows(corpus)
    attended = set(zip(corpus.subject[first_rows].tolist(), corpus.session[first_rows].tolist(), strict=True))
    absent = [f"{subject} lacks session {n}" for n in sessions for subject in subjects if (subject, n) not in attended]
    classes = _some([f"{count} {label}" for label, count in _clips_by_class(corpus).items()], 20)
    logged = brief_notes(corpus)
    rows = {
        "data": "simulated" if corpus.simulated else "",
        "subjects": f"{len(subjects)}: {_some(subjects, 20)}",
        "sessions": _some(list(map(str, sessions)), 20),
        "missing": _some(absent, 10),
        "clips": f"{len(first_rows)}: {classes or 'no labels'}",
        "windows": f"{len(corpus.x)} of {corpus.window_seconds:g} s" if corpus.window_seconds else str(len(corpus.x)),
        "channels": f"{len(corpus.channels)}: {_some(list(corpus.channels), 64)}",
        "rate": f"{sfreq:g} Hz" if sfreq else "",
        "bands": _some(list(corpus.bands), 20),
        "values": f"{corpus.x.min():.4g} to {corpus.x.max():.4g}, mean {corpus.x.mean(dtype=float):.4g}",
        "more notes": "\n".join(note for note in corpus.notes if note not in logged),
    }
    return {heading: text for heading, text in rows.items() if text}


def _clip_rows(corpus: Corpus) -> np.ndarray:
    """Returns the index of each clip's first row."""
    return starts(np.arange(len(corpus.x)), corpus.subject, corpus.session, corpus.clip)


def _clips_by_class(corpus: Corpus) -> dict[str, int]:
    """Returns the number of clips of each class."""
    counts = Counter(corpus.label[_clip_rows(corpus)].tolist())
    return {label: counts[label] for label in corpus.classes}


def _some(items: list[str], most: int) -> str:
    """Joins the first `most` items with commas, and adds "..." if there are more."""
    return ", ".join(items if len(items) <= most else [*items[:most], "..."])

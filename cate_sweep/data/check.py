"""Reads datasets in full, and says what each holds or what is wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.data.disk import NotFound
from cate_sweep.data.loading import BUILT_IN, NOTES_TOLD, load
from cate_sweep.errors import InputError
from cate_sweep.space import load_space
from cate_sweep.space.datasets import Dataset


@dataclass
class Findings:
    datasets: dict[str, dict[str, str]] = field(default_factory=dict)  # facts about each that can be read
    problems: list[str] = field(default_factory=list)


def check(path: Path, root: Path | None = None) -> Findings:
    """`path` is a folder of data, or a search space whose built-in datasets lie under `root`."""
    findings = Findings()
    if not path.exists():
        raise InputError(f"{path}: no such folder or file. Give a folder of data, or a search space.")
    for name, own in _in_folder(path) if path.is_dir() else _in_space(path):
        try:
            findings.datasets[name] = _describe(load(name, root=path if path.is_dir() else root, own=own))
        except InputError as error:
            if not (isinstance(error, NotFound) and path.is_dir()) and str(error) not in findings.problems:
                findings.problems.append(str(error))
    if not (findings.datasets or findings.problems):
        raise InputError(
            f"{path}: found none of {', '.join(BUILT_IN)} in any folder below, and no recordings.csv. Unzip the "
            "downloads there. For data of your own, check the search space that describes it."
        )
    return findings


def _in_folder(folder: Path) -> Iterator[tuple[str, Dataset | None]]:
    yield from dict.fromkeys(BUILT_IN).items()
    for table in sorted([*folder.glob("recordings.csv"), *folder.glob("*/recordings.csv")]):
        yield str(table.relative_to(folder)), Dataset(recordings=table)


def _in_space(path: Path) -> Iterator[tuple[str, Dataset | None]]:
    space = load_space(path)
    return ((name, space.datasets.get(name)) for name in dict.fromkeys([*space.dataset_names, *space.datasets]))


def _describe(corpus: Corpus) -> dict[str, str]:
    first = corpus.window == 0
    counts = {label: np.sum(corpus.label[first] == label) for label in corpus.classes}
    attended = {
        session: set(corpus.subject[first & (corpus.session == session)].tolist()) for session in corpus.sessions
    }
    subjects = corpus.subjects
    absent = [f"{subject} lacks session {n}" for n in attended for subject in subjects if subject not in attended[n]]
    facts = {
        "data": "simulated" if corpus.simulated else "",
        "subjects": f"{len(subjects)}: {_some(subjects, 20)}",
        "sessions": _some(list(map(str, attended)), 20),
        "missing": _some(absent, 10),
        "clips": f"{first.sum()}: {_some([f'{n} {label}' for label, n in counts.items()], 20) or 'no labels'}",
        "windows": f"{len(corpus.x)}" + (f" of {corpus.window_seconds:g} s" if corpus.window_seconds else ""),
        "channels": f"{len(corpus.channels)}: {_some(list(corpus.channels), 64)}",
        "bands": _some(list(corpus.bands), 20),
        "values": f"{corpus.x.min():.4g} to {corpus.x.max():.4g}, mean {corpus.x.mean(dtype=float):.4g}",
        "more notes": "\n".join(corpus.notes[NOTES_TOLD:]),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _some(items: list[str], most: int) -> str:
    return ", ".join(items[:most]) + (", ..." if len(items) > most else "")

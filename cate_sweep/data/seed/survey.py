"""Finds out which files belong to a corpus. Names cannot tell, since features, raw EEG and eye movements share them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cate_sweep.data.cache import cached
from cate_sweep.errors import InputError

UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Surveyed:
    """A file, and the kind of data that it was found to hold."""

    path: Path
    kind: str
    windows: tuple[int, ...] = ()  # by clip; empty for a file that cannot be read


def survey(paths: Sequence[Path], inspect: Callable[[Path], tuple[str, list[int]]]) -> list[Surveyed]:
    """Inspects each file. An unreadable one gets the kind of its neighbours, so that it stops only its own corpus."""
    files = []
    for path in paths:
        try:
            kind, windows = cached(inspect, path)
            files.append(Surveyed(path, kind, tuple(windows)))
        except InputError:
            files.append(Surveyed(path, UNREADABLE))

    def kinds_beside(path: Path) -> list[str]:
        return sorted({file.kind for file in files if file.path.parent == path.parent} - {UNREADABLE}) or [UNREADABLE]

    return [file for file in files if file.kind != UNREADABLE] + [
        Surveyed(file.path, kind) for file in files if file.kind == UNREADABLE for kind in kinds_beside(file.path)
    ]

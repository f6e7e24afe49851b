"""Remembers the code that this user has named and run. A folder of results can make `export` run no other."""

from contextlib import suppress
from pathlib import Path

from cate_sweep.files import cache_folder
from cate_sweep.hashing import digest


def remember_as_run(place: Path | str, name: str) -> None:
    """Records a class or function of a file or a module in the user's cache."""
    with suppress(OSError):  # without the record, the user only has to name the code again
        _record(place, name).touch()


def was_run(place: Path | str, name: str) -> bool:
    """Whether this user has run this class or function of a file or a module."""
    return _record(place, name).exists()


def _record(place: Path | str, name: str) -> Path:
    return cache_folder("consent") / digest(str(place.resolve()) if isinstance(place, Path) else place, name)

"""Finds files, and turns any failure to read one into a message."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cate_sweep.errors import InputError

MARKER = "cate_sweep_simulated"  # Every simulated file holds this text.
MAX_ENTRIES = 500_000


class NotFound(InputError):
    """A folder holds no trace of a dataset."""

    def __init__(self, name: str, root: Path, example: str) -> None:
        super().__init__(
            f"{root}: found no {name} files, such as {example}, in any folder below. "
            "Unzip the download there, point --data DIR elsewhere, or try --demo."
        )


class OtherData(InputError):
    """A folder lacks a dataset, but has files of the same names that hold something else."""


def find(root: Path, pattern: str) -> list[Path]:
    """Returns the files at any depth whose name matches in any letter case. Follows links, and skips hidden folders.

    Raises an InputError if `root` is not a folder, or holds more than `MAX_ENTRIES` entries.
    """
    if not root.is_dir():
        raise InputError(f"{root}: no such folder. Give the folder that holds the unzipped datasets.")
    matches = re.compile(pattern, re.IGNORECASE).fullmatch
    found, visited, entries = [], set(), 0
    for folder, folders, files in os.walk(root.absolute(), followlinks=True):
        if (entries := entries + len(folders) + len(files)) > MAX_ENTRIES:
            raise InputError(f"{root}: holds over {MAX_ENTRIES:,} files. Give a folder nearer to the datasets.")
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(folder, name) for name in sorted(files) if matches(name)]
    return found


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns any error in the block, except a MemoryError, into an InputError that names the file.

    Parsers raise nearly every kind of error on a damaged file.
    """
    try:
        yield
    except InputError, MemoryError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}. Check the path.") from error
    except ModuleNotFoundError as error:
        raise InputError(
            f"{path}: reading it needs a package that is missing. Run: pip install {error.name}"
        ) from error
    except Exception as error:
        raise damaged(path, " ".join(str(error).split())[:200] or type(error).__name__) from error


def damaged(path: Path, cause: str) -> InputError:
    """Returns the error for a file that does not hold what its format says."""
    return InputError(f"{path}: cannot be read ({cause}). If it is truncated or damaged, copy or download it again.")


def is_marked(path: Path) -> bool:
    """Whether a file is simulated. The simulator puts its marker at the start of every file that it writes."""
    with reading(path), path.open("rb") as file:
        return MARKER.encode() in file.read(256)

"""File helpers: the cache folder, atomic writes and deletion."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

DRAFT = ".draft-"


def cache_folder(name: str) -> Path:
    """Returns the named folder within the user's cache, or within `CATE_SWEEP_CACHE`, and creates it if need be."""
    folder = Path(os.environ.get("CATE_SWEEP_CACHE") or user_cache_path("cate-sweep")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, and renames it to `path` if the block ends without an error.

    A crash therefore never leaves a half-written `path`. The block may write a file, or a folder without subfolders.
    Missing parent folders are created, and an `OSError` from the write names `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT}{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield draft
        for written in filter(Path.is_file, [draft, *draft.glob("*")]):
            with written.open("r+b") as file:
                os.fsync(file.fileno())
        draft.replace(path)
        _sync(path.parent)  # makes the rename durable before the caller deletes what it replaces
    except OSError as error:
        if error.errno is None or DRAFT not in str(error.filename or DRAFT):
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error  # a failed write names no file
    finally:
        remove(draft)


def _sync(folder: Path) -> None:
    """Flushes a folder's entries to the disk, where the file system supports that."""
    with suppress(OSError):  # some file systems do not support it
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove(path: Path) -> None:
    """Deletes a file or a whole folder, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

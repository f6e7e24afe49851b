"""Large float32 arrays in the cache. They are mapped, so all processes of a machine share one copy in memory."""

import math
import mmap
import os
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cate_sweep.files import DRAFT, cache_folder

MAX_CACHE_BYTES = 20 * 2**30  # Above this size, the arrays that were not used for a day are deleted.
_MAPPED_BYTES = 2**24  # Smaller arrays are read whole, since each map keeps a file open.
_DAY = 24 * 3600

_verified: set[tuple] = set()  # This process has verified the checksums of the files in these states.


class DamagedCache(Exception):
    """A file of the cache was missing or wrong, and is gone now. Reading the dataset again makes it anew."""


@dataclass(frozen=True)
class ArrayFile:
    """An array in the cache. `numpy.asarray` opens it, read-only."""

    name: str
    shape: tuple[int, ...]
    checksum: int

    @property
    def path(self) -> Path:
        return cache_folder("data") / f"{self.name}-{self.checksum:08x}.f32"

    def open(self) -> np.ndarray:
        """Returns the array, mapped if it is large, and marks the file as recently used.

        Raises `DamagedCache` if the file is missing or does not hold what was written. Such a file is deleted.
        """
        path, size = self.path, 4 * math.prod(self.shape)
        try:
            if _state(path) not in _verified and (path.stat().st_size, _checksum(path)) != (size, self.checksum):
                path.unlink()
            _verified.add(_state(path))
            with suppress(OSError):  # the cache may be read-only
                os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
            if size < _MAPPED_BYTES:
                return np.fromfile(path, np.float32).reshape(self.shape)
            return np.memmap(path, np.float32, "r", shape=self.shape)
        except FileNotFoundError:
            raise DamagedCache(path) from None

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.open(), dtype, copy=copy)


def store_array(name: str, x: np.ndarray) -> ArrayFile:
    """Writes an array to the cache, unless it is there already. `name` must follow from its content."""
    stored = ArrayFile(name, x.shape, zlib.crc32(x.data))
    if not stored.path.exists():
        with draft_file() as draft:
            x.tofile(draft)
            _publish(draft, stored)
    return stored


def store_blocks(name: str, blocks: Iterable[np.ndarray]) -> ArrayFile:
    """Writes blocks of rows to the cache as one array, without holding them all in memory.

    It then deletes old arrays if the cache is too large.
    """
    rows, checksum, shape = 0, 0, ()
    with draft_file() as draft:
        with draft.open("wb") as file:
            for block in blocks:
                file.write(block.data)
                rows, checksum, shape = rows + len(block), zlib.crc32(block.data, checksum), block.shape[1:]
        _publish(draft, stored := ArrayFile(name, (rows, *shape), checksum))
    _evict()
    return stored


def mapped_file(x: np.ndarray) -> Path | None:
    """Returns the file of which `x` is a whole map, if it is one and the file is still there."""
    if isinstance(x, np.memmap) and isinstance(x.base, mmap.mmap) and x.filename and Path(x.filename).exists():
        return Path(x.filename)
    return None


def release_pages(x: np.ndarray) -> None:
    """Leaves a mapped array's pages to the system's file cache. They would otherwise count as this process's memory.

    Schedulers that add up the memory of a job's processes would count the one shared copy once for each.
    """
    if isinstance(x, np.memmap) and isinstance(x.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        x.base.madvise(mmap.MADV_DONTNEED)


@contextmanager
def draft_file() -> Iterator[Path]:
    """Yields a temporary path in the cache to write and then rename. A file that is left there is deleted.

    It is not synced to disk, since every reader verifies a checksum.
    """
    draft = cache_folder("data") / f"{DRAFT}{uuid.uuid4().hex}.f32"
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _publish(draft: Path, stored: ArrayFile) -> None:
    """Renames a finished draft to the array's path, and records it as verified."""
    draft.replace(stored.path)
    _verified.add(_state(stored.path))


def _state(path: Path) -> tuple:
    """Returns a file's path, inode, size and modification time, which change when it is rewritten."""
    stat = path.stat()
    return path, stat.st_ino, stat.st_size, stat.st_mtime_ns


def _checksum(path: Path) -> int:
    """Returns the CRC-32 of a file."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _evict() -> None:
    """Deletes the least recently used arrays while the cache is too large, but none that was used within a day."""
    with suppress(OSError):  # another process may be doing the same
        files = [(path.stat(), path) for path in cache_folder("data").glob("*.f32")]
        total = sum(stat.st_size for stat, _ in files)
        for stat, path in sorted(files, key=lambda file: file[0].st_atime):
            if total <= MAX_CACHE_BYTES or stat.st_atime > time.time() - _DAY:
                break
            path.unlink()
            total -= stat.st_size

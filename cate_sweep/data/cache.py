"""Keeps what was read from a file until that file, or the code that reads it, changes."""

import hashlib
import io
import json
import time
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cate_sweep.data.corpus import ROW_FIELDS, Corpus
from cate_sweep.data.disk import reading
from cate_sweep.files import atomic, cache_folder

T = TypeVar("T")


def cached(read: Callable[..., T], path: Path, *options: object, also: Iterable[Path] = ()) -> T:
    """`read(path, *options)`, which gives a Corpus or plain JSON. `also` are the other files that it opens."""
    with reading(path):
        key = stamp([path, *also])
    name = _digest([read.__module__, read.__name__, str(path), str(path.resolve()), options])
    with suppress(Exception):  # an entry that is absent, stale or damaged in any way is made again
        return _restore(cache_folder("data") / f"{name}.npz", key)
    with reading(path):
        value = read(path, *options)
    with suppress(OSError):  # a full or read-only disk costs only time
        _store(cache_folder("data") / f"{name}.npz", key, value)
    return value


def stamp(paths: Iterable[Path]) -> str:
    """Changes with every write to these files. Unlike mtime, ctime cannot be set back by `cp -p` or `unzip`."""
    stats = [path.stat() for path in paths]
    newest = max((stat.st_ctime_ns for stat in stats), default=0)
    # A second write within one tick of the file system's clock would get the same time, so let that tick pass.
    tick = 0.02 if newest % 10**9 else 2.0
    if 0 < (wait := newest / 1e9 + tick - time.time()) < 2 * tick:
        time.sleep(wait)
    return _digest([_code(), [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]])


@cache
def _code() -> str:
    return _digest([path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]


def _store(entry: Path, key: str, value: object) -> None:
    plain, arrays = value, {}
    if isinstance(value, Corpus):
        arrays = {field: getattr(value, field) for field in ROW_FIELDS}
        plain = {field: item for field, item in vars(value).items() if field not in arrays}
    with atomic(entry) as draft:
        np.savez(draft, **arrays)
        with zipfile.ZipFile(draft, "a") as archive:
            archive.writestr(key, json.dumps({"is_corpus": bool(arrays), "plain": plain}))


def _restore(entry: Path, key: str) -> Any:
    with zipfile.ZipFile(entry) as archive:  # whose `read` verifies a checksum
        head = json.loads(archive.read(key))
        if not head["is_corpus"]:
            return head["plain"]
        fields: dict[str, Any] = {field: np.load(io.BytesIO(archive.read(f"{field}.npy"))) for field in ROW_FIELDS}
    fields |= {field: tuple(item) if isinstance(item, list) else item for field, item in head["plain"].items()}
    return Corpus(**fields)

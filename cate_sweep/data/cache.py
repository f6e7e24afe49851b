"""Keeps what was read from a file until that file, or the code that reads it, changes."""

import io
import json
import time
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.array_files import ArrayFile, DamagedCache, draft_file
from cate_sweep.data.corpus import Corpus, Origin
from cate_sweep.data.disk import reading
from cate_sweep.data.recording import Recording
from cate_sweep.files import cache_folder
from cate_sweep.hashing import digest

_CLASSES: dict[str, Any] = {kind.__name__: kind for kind in (Corpus, Origin, Recording, ArrayFile)}


def cached[T](read: Callable[..., T], path: Path, *options: object, also: Iterable[Path] = ()) -> T:
    """Returns `read(path, *options)`, from the cache if the file is unchanged.

    `read` returns what `store_entry` takes. `also` are the other files that it opens. A recording's samples are moved
    to the cache too. A failure to read the file becomes an InputError.
    """
    with reading(path):
        key = stamp([path, *also])
    name = digest(read.__module__, read.__name__, path, path.resolve(), options)
    with suppress(DamagedCache):
        return restore_entry(name, key)
    with reading(path):
        value = _with_samples_stored(read(path, *options))
    with suppress(OSError):  # a full or read-only disk costs only time
        store_entry(name, key, value)
    return value


def stamp(paths: Iterable[Path]) -> str:
    """Returns a hash that changes with the readers' code, and with every write to these files, even by `cp -p`.

    If a file was only just written, it first sleeps for a tick of the file system's clock.
    """
    stats = [path.stat() for path in paths]
    newest = max((stat.st_ctime_ns for stat in stats), default=0)
    # A second write within one tick of the file system's clock would get the same time, so let that tick pass.
    tick = 0.02 if newest % 10**9 else 2.0
    if 0 < (wait := newest / 1e9 + tick - time.time()) < 2 * tick:
        time.sleep(wait)
    files = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
    return digest(code_version(Path(__file__).parent), files)


@cache
def code_version(package: Path) -> str:
    """Returns a hash of a package's source files."""
    return digest([path.read_bytes() for path in sorted(package.rglob("*.py"))])


def store_entry(name: str, key: str, value: object) -> None:
    """Writes plain JSON, arrays, corpora and recordings, or lists of them. An entry holds no code."""
    arrays: list[np.ndarray] = []

    def encode(item: Any) -> Any:
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, np.ndarray):
            arrays.append(item)
            return {"<array>": len(arrays) - 1}
        return {"<class>": type(item).__name__, **vars(item)}

    text = json.dumps(value, default=encode)
    with draft_file() as draft:
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(key, text)
            for index, array in enumerate(arrays):
                with archive.open(str(index), "w", force_zip64=True) as member:
                    np.save(member, array)
        draft.replace(cache_folder("data") / f"{name}.zip")


def restore_entry(name: str, key: str) -> Any:
    """Returns what was stored under this name and key. Raises `DamagedCache` if it is absent, stale or damaged."""

    def decode(item: dict[str, Any]) -> Any:
        if "<array>" in item:
            return np.load(io.BytesIO(archive.read(str(item["<array>"]))))
        if "<class>" not in item:
            return item
        value = _CLASSES[item.pop("<class>")](**{field: _as_tuples(each) for field, each in item.items()})
        if isinstance(value, ArrayFile) and not value.path.exists():
            raise DamagedCache(value.path)
        return value

    try:
        with zipfile.ZipFile(cache_folder("data") / f"{name}.zip") as archive:  # whose `read` verifies a checksum
            return json.loads(archive.read(key), object_hook=decode)
    except Exception as error:  # damage shows as almost any error
        raise DamagedCache(name) from error


def _as_tuples(value: Any) -> Any:
    """Returns the value with its lists, at any depth of lists, turned into tuples."""
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _with_samples_stored(value: Any) -> Any:
    """Moves the samples of a recording, or of a list of them, to the cache. Other values are returned unchanged."""
    if isinstance(value, list):
        return [_with_samples_stored(item) for item in value]
    return value.stored() if isinstance(value, Recording) else value

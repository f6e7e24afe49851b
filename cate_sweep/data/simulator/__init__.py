"""Simulated corpora, in the layouts of the real downloads."""

from collections.abc import Iterable
from pathlib import Path

from cate_sweep.data.cache import stamp
from cate_sweep.data.disk import find, is_marked
from cate_sweep.data.registry import BUILT_IN, find_dataset
from cate_sweep.errors import InputError, suggest
from cate_sweep.files import cache_folder, remove

_DATA_FILES = r"[^.].*\.(mat|npz|gdf|dat|pkl)"


def simulate(folder: Path | str, names: Iterable[str] | None = None, *, small: bool = False, seed: int = 0) -> None:
    """Writes built-in datasets under `folder`. Each file says inside that it is simulated.

    Without `names` it writes them all, but only the small version of those that take gigabytes. Raises an InputError
    for an unknown name, or if the folder holds real data or cannot be written.
    """
    kept_small = large_datasets() if names is None else []
    folder, names = Path(folder), list(BUILT_IN if names is None else names)
    for name in names:
        if name not in BUILT_IN:
            raise InputError(f"Cannot simulate '{name}'. {suggest(name, BUILT_IN)}")
    for path in find(folder, _DATA_FILES) if folder.exists() else []:
        if not is_marked(path):
            raise InputError(f"{path} is not simulated, and real data must stay apart. Choose an empty folder.")
    try:
        for name in names:
            find_dataset(name).simulate(folder, small or name in kept_small, seed)
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror}). Choose another folder.") from error


def large_datasets() -> list[str]:
    """Returns the built-in datasets that are simulated at full size only when they are named."""
    return [name for name in BUILT_IN if find_dataset(name).is_large]


def demo_root(names: Iterable[str]) -> Path:
    """Returns a folder in the cache with small simulated corpora for those of `names` that are built in.

    It simulates those that are missing or have changed.
    """
    from filelock import FileLock

    root = cache_folder("demo")
    for name in sorted(set(names) & set(BUILT_IN)):
        folder, receipt = root / name, root / f"{name}.receipt"
        with FileLock(root / f"{name}.lock"):
            if not (folder.is_dir() and receipt.is_file() and receipt.read_bytes() == _receipt(folder)):
                remove(folder)
                simulate(folder, [name], small=True)
                receipt.write_bytes(_receipt(folder))
    return root


def _receipt(folder: Path) -> bytes:
    """Returns a hash that changes when the folder's data files, or the code that wrote them, change."""
    return stamp(find(folder, _DATA_FILES)).encode()

"""Identifies the code of an imported package."""

import sys
from importlib.metadata import packages_distributions, version
from pathlib import Path

from cate_sweep.hashing import digest

_IGNORED = {"__main__", "cate_sweep", "torch", "pydantic", *sys.stdlib_module_names}


def package_hash(name: str) -> str | None:
    """Returns an installed package's version or, for a top-level module that may be edited, a hash of its files.

    It is None for Python, PyTorch and cate-sweep themselves, whose versions are recorded but are no part of an id.
    """
    if name in _IGNORED or name not in sys.modules:
        return None
    if edited := editable_hash(name):
        return edited
    stated = getattr(sys.modules[name], "__version__", None)
    return str(stated or sorted(version(each) for each in packages_distributions().get(name, ())))


def editable_hash(name: str) -> str | None:
    """Returns a hash of the Python files of a top-level module or package, unless it is installed as a copy."""
    module = sys.modules.get(name)
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    paths = [Path(place) for place in places if place]
    if name in _IGNORED or not paths or any({"site-packages", "dist-packages"} & {*path.parts} for path in paths):
        return None
    files = [(path.parent, file) for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]
    return digest({file.relative_to(root).as_posix(): file.read_bytes() for root, file in files if file.is_file()})

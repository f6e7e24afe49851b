"""The search spaces and cluster files that ship with the package."""

import shutil
from collections.abc import Iterator
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def copy_templates(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Copies the examples into a folder, and yields each path with whether it was written. It overwrites nothing."""
    root = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent  # a wheel, or a checkout
    for source in sorted([*root.glob("search_spaces/*.*"), *root.glob("cluster/*.*")]):
        path = folder / source.relative_to(root)
        if is_new := not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, path)
        yield path, is_new

"""Loads a user's Python file, together with the files beside it that it imports."""

import sys
import traceback
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from cate_sweep.errors import InputError
from cate_sweep.hashing import digest
from cate_sweep.source_code import syntax
from cate_sweep.source_code.importer import Importer, SourceFile

_ROOT = "<folder>"  # stands for the user's folder while relative imports are resolved


@dataclass(frozen=True, eq=False)
class UserFiles:
    """A user's file and those that it imports from its folder, as they were when they were loaded."""

    path: Path
    module: ModuleType  # The module that `path` defines.
    importer: Importer

    @property
    def texts(self) -> dict[str, bytes]:
        """The text of each file, under its path within the folder."""
        return {file.path.relative_to(self.path.parent).as_posix(): file.text for file in self.importer.files.values()}

    @cached_property
    def version(self) -> str:
        """A hash of the exact texts. Unlike `files_hash`, it changes with a comment."""
        return digest(self.texts)


_loaded: dict[str, UserFiles] = {}  # by the name of their private package


def load_file(path: Path) -> UserFiles:
    """Runs a user's file, unless it has already run with the same text. It may import files in its folder.

    Raises:
        InputError: A file is missing or raises an error. The message names the file and the line.

    Example:
        reader = load_file(Path("/home/me/study/reader.py")).module.MyDataset
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file. Its path is relative to the search space that names it.")
    name, files = path.stem.replace(".", "_"), {}
    if name in sys.stdlib_module_names or _installed_file(name) not in (None, path.resolve()):
        name += "_"  # so that a user's `braindecode.py` can still import braindecode
    try:
        files = _read_with_imports(name, path)
        package = f"user_{digest(name, files)}"
        if package not in _loaded:
            importer = Importer(package, files)
            _loaded[package] = UserFiles(path, importer.load(name), importer)
    except SyntaxError as error:
        place = f"{error.filename or path}, line {error.lineno}"
        raise InputError(f"{place}: {type(error).__name__}: {error.msg}. Correct the file.") from error
    except Exception as error:
        place = _last_place(error, {str(file.path) for file in files.values()}) or f"{path}: "
        raise InputError(f"{place}{type(error).__name__}: {error}. Correct the file.") from error
    return _loaded[package]


def files_of(module_name: str) -> UserFiles | None:
    """Returns the user's files to which a module belongs, or None for any other module."""
    return _loaded.get(module_name.partition(".")[0])


def place_of(error: BaseException, file: str | Path) -> str:
    """Returns "FILE, line N: " for the last line that an error passed in a user's file or in one that it imports.

    It returns an empty text if the error passed none.
    """
    loaded = [each for each in _loaded.values() if each.path == Path(file)]
    return _last_place(error, {str(source.path) for each in loaded for source in each.importer.files.values()})


def _last_place(error: BaseException, paths: set[str]) -> str:
    """Returns "FILE, line N: " for the innermost frame in `paths` of an error or its cause, or else ""."""
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
    places = [f"{frame.filename}, line {frame.lineno}: " for frame in frames if frame.filename in paths]
    return places[-1] if places else ""


def _read_with_imports(name: str, path: Path) -> dict[str, SourceFile]:
    """Reads a file and, without running any, every file of its folder that it imports, directly or not."""
    files = {name: SourceFile(path, path.read_bytes())}
    waiting = [name]
    while waiting:
        importing = waiting.pop()
        for imported in _imported_names(importing, files[importing]):
            if imported not in files and (file := _find(path.parent, imported, files)) and file.path != path:
                files[imported] = file
                waiting.append(imported)
    return files


def _imported_names(name: str, file: SourceFile) -> list[str]:
    """Returns every name that a file's imports could mean as a module, each after its parent packages."""
    package = f"{_ROOT}.{name}" if file.is_package else f"{_ROOT}.{name}".rpartition(".")[0]
    names = []
    for statement in syntax.statements(file.text, str(file.path)):
        for _, module, attribute in syntax.imports(statement, package):
            parts = [*module.split("."), *([attribute] if attribute else [])]
            if parts[0] == _ROOT:
                del parts[0]
            names += [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
    return names


def _find(folder: Path, name: str, found: dict[str, SourceFile]) -> SourceFile | None:
    """Finds a module in a folder as Python would for a script there, except that the standard library comes first."""
    parent = name.rpartition(".")[0]
    if name in sys.stdlib_module_names or name == "cate_sweep":
        return None
    if parent and not (parent in found and found[parent].is_package):
        return None
    place = folder.joinpath(*name.split("."))
    for path in place / "__init__.py", place.with_name(f"{place.name}.py"):
        if path.is_file():
            return SourceFile(path, path.read_bytes())
    if any(place.glob("**/*.py")) and (
        parent or not _installed_file(name)
    ):  # an installed package wins over a bare folder
        return SourceFile(place / "__init__.py", b"")
    return None


def _installed_file(name: str) -> Path | None:
    """Returns the file from which Python itself would import a top-level module, if there is one."""
    spec = getattr(sys.modules.get(name), "__spec__", None) or PathFinder.find_spec(name)
    return Path(spec.origin).resolve() if spec and spec.origin else None

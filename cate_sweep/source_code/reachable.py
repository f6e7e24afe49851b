"""Hashes the code that a class can reach: its own definition, the definitions that it names, and so on.

Which file holds a definition does not count, and neither does anything that `syntax.canonical` leaves out.
Names are followed through a user's files and through `cate_sweep.methods`. Other libraries count by name only.
"""

import ast
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from cate_sweep.errors import InputError
from cate_sweep.hashing import digest
from cate_sweep.source_code import syntax
from cate_sweep.source_code.live import live_hash
from cate_sweep.source_code.syntax import Import
from cate_sweep.source_code.user_files import UserFiles, files_of

_METHODS = "cate_sweep.methods"
_DEFINING = ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign
_EVERYTHING, _SIDE_EFFECTS = "*", ""  # stand in for a name: a whole module, and its statements that act on import


class _Statement(NamedTuple):
    """A top-level statement other than an import."""

    hash: str
    names: list[str]  # The names that it mentions.
    imports: list[Import]  # The imports inside it.
    changed: set[str]  # the names whose objects it may change


class _Module:
    """The top-level statements of a module, under the names that they bind."""

    def __init__(self, text: bytes | str, package: str, locate: Callable[[str], str] = str) -> None:
        self.statements: defaultdict[str, list[_Statement]] = defaultdict(list)
        self.imports: defaultdict[str, list[Import]] = defaultdict(list)
        for node in syntax.statements(text):
            imports = [each._replace(module=locate(each.module)) for each in syntax.imports(node, package)]
            if isinstance(node, ast.Import | ast.ImportFrom):
                for each in imports:
                    self.imports[each.name].append(each)
            else:
                read, changed = sorted(syntax.names_read(node)), syntax.names_changed(node)
                statement = _Statement(digest(syntax.canonical(node)), read, imports, changed)
                names = syntax.names_bound(node)
                if not names or not isinstance(node, _DEFINING):
                    names.add(_SIDE_EFFECTS)
                for name in names:
                    self.statements[name].append(statement)

    def changes_globals(self, name: str) -> bool:
        """Whether the code that defines a name may change another of the module's globals."""
        outside = {*self.statements, *self.imports, "setattr", "globals"}
        return any(statement.changed & outside for statement in self.statements[name])


class _Definition(NamedTuple):
    """A global name of a module, which stands for all the top-level statements that bind it."""

    module: str
    name: str


_Target = _Definition | str  # a text names something in a library


def code_hash(definition: Any) -> str:
    """Returns a hash of a class or function, and of all the code that it can reach.

    It is hashed from its source. A definition in `__main__`, as in a notebook, is instead hashed from its compiled
    code and the present values of the globals that it names.

    Raises:
        InputError: Its source cannot be read.

    Example:
        code_hash(stage.model)
    """
    return live_hash(definition) if definition.__module__ == "__main__" else _code_hash(definition)


@cache
def _code_hash(definition: Any) -> str:
    """Computes `code_hash` from the source text, for a definition outside the main script."""
    home = definition.__module__

    def read(name: str) -> _Module | None:
        return _user_module(name) or _built_in_module(name) or (_other_module(name) if name == home else None)

    module, name = read(home), definition.__qualname__.partition(".")[0]
    if module is None:
        raise InputError(f"the source of {name} cannot be read, so edits to it would go unseen. Define it in a file.")
    start = _Definition(home, name if name in module.statements else _EVERYTHING)
    return digest(definition.__qualname__, _Graph(read).describe(start))


@cache
def files_hash(files: UserFiles, without: Collection[str] = (), follow_built_ins: bool = True) -> str:
    """Returns a hash of all the code in a user's files, since such code may use a definition without naming it.

    Args:
        files: The loaded files.
        without: A frozen set of the full names of classes to leave out, unless other code names them or they
            change a global.
        follow_built_ins: Whether the code of the built-in layers that the files use counts too.
    """
    graph = _Graph(lambda name: _user_module(name) or (_built_in_module(name) if follow_built_ins else None))
    hashes = []
    for module_name in (f"{files.importer.package}.{name}" for name in files.importer.files):
        module = _user_module(module_name)
        assert module
        for name in module.statements:
            if f"{module_name}.{name}" not in without or module.changes_globals(name):
                hashes.append(digest(graph.describe(_Definition(module_name, name))))
    return digest(sorted(hashes))


class _Graph:
    """Definitions, and the definitions that they name. `read` returns None for a module that is not followed."""

    def __init__(self, read: Callable[[str], _Module | None]) -> None:
        self._read = read

    def describe(self, start: _Definition) -> list[object]:
        """Lists each definition that `start` reaches. They refer to each other by their place in the list."""
        found, places = [start], {start: 0}
        descriptions: list[object] = []

        def refer(target: _Target) -> object:
            if isinstance(target, str):
                return target
            if target not in places:
                places[target] = len(found)
                found.append(target)
            return places[target]

        for definition in found:  # the list grows as the loop finds more
            hashes, links = self._contents(definition)
            descriptions.append([hashes, [(name, refer(target)) for name, target in links]])
        return descriptions

    def _contents(self, definition: _Definition) -> tuple[list[str], list[tuple[str, _Target]]]:
        """Returns the hashes of a definition's statements, and what each name in them means."""
        module = self._read(definition.module)
        assert module
        if definition.name == _EVERYTHING:
            statements, names = [], sorted({*module.statements, *module.imports})
        else:
            statements = module.statements[definition.name]
            names = sorted({name for statement in statements for name in statement.names})
            if not files_of(definition.module):  # those of a user's files are all in `files_hash`
                names.append(_SIDE_EFFECTS)
        links = [(name, target) for name in names for target in self._lookup(definition.module, name, frozenset())]
        for each in (each for statement in statements for each in statement.imports):
            links += [(each.name, target) for target in self._follow(each, frozenset())]
        return [statement.hash for statement in statements], list(dict.fromkeys(links))

    def _lookup(self, module_name: str, name: str, seen: frozenset[Import]) -> Iterator[_Target]:
        """Yields what a global name may mean in a module. That is nothing for a local variable or a built-in."""
        module = self._read(module_name)
        assert module
        if name in module.statements:
            yield _Definition(module_name, name)
        for each in module.imports.get(name, ()):
            yield from self._follow(each, seen)
        if name not in module.statements and name not in module.imports and name != _SIDE_EFFECTS:
            for star in module.imports.get(_EVERYTHING, ()):
                yield from self._follow(star._replace(attribute=name), seen)

    def _follow(self, imported: Import, seen: frozenset[Import]) -> Iterator[_Target]:
        """Yields what an import brings in. `seen` holds the imports that led here, which may form a circle."""
        _, module, attribute = imported
        if imported in seen:
            return
        if attribute and self._read(f"{module}.{attribute}"):
            yield _Definition(f"{module}.{attribute}", _EVERYTHING)
        if not self._read(module):
            yield _library_name(module, attribute)
        elif attribute in (None, _EVERYTHING):
            yield _Definition(module, _EVERYTHING)
        else:
            yield from self._lookup(module, str(attribute), seen | {imported})


def _library_name(module: str, attribute: str | None) -> str:
    """Names something that is not followed. The layout of cate-sweep itself, or of a user's folder, is left out."""
    if module.partition(".")[0] == "cate_sweep" or files_of(module):
        module = "cate_sweep"
    return f"{module}.{attribute}" if attribute else module


@cache
def _user_module(name: str) -> _Module | None:
    """Returns the parsed module of this name among users' loaded files, or None."""
    files = files_of(name)
    package, _, own_name = name.partition(".")
    if not files or own_name not in files.importer.files:
        return None
    known = files.importer.files
    parent = name if known[own_name].is_package else name.rpartition(".")[0]
    return _Module(known[own_name].text, parent, lambda module: f"{package}.{module}" if module in known else module)


@cache
def _built_in_module(name: str) -> _Module | None:
    """Returns the parsed module of this name within `cate_sweep.methods`, or None."""
    if not f"{name}.".startswith(f"{_METHODS}."):
        return None
    place = Path(__file__).parents[2].joinpath(*name.split("."))
    for path, package in (place / "__init__.py", name), (place.with_suffix(".py"), name.rpartition(".")[0]):
        if path.parent.is_dir() and path.name in (each.name for each in path.parent.iterdir()):  # case counts
            return _Module(path.read_bytes(), package)
    return None


@cache
def _other_module(name: str) -> _Module | None:
    """Returns any imported module, parsed, or None if its source cannot be read."""
    try:
        return _Module(inspect.getsource(sys.modules[name]), sys.modules[name].__package__ or "")
    except KeyError, OSError, TypeError:
        return None

"""Imports a user's files from their text, as a private package that can be sent to other machines.

The modules stay out of `sys.modules`. So two folders can each have a `layers.py`, an edited file is loaded anew,
and cloudpickle sends their classes to Ray's workers by value, which need no copy of the folder.
"""

import ast
import builtins
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from pydantic import BaseModel

_HOOK = "__import_beside__"  # the global through which a function's own imports reach the importer


class SourceFile(NamedTuple):
    """A module's file, with the text that it had when it was read. A folder without `__init__.py` has no text."""

    path: Path
    text: bytes

    @property
    def is_package(self) -> bool:
        return self.path.name == "__init__.py"


class Importer:
    """Runs files as submodules of `package`, and serves their imports of each other.

    Args:
        package: A name that no other package has.
        files: Each file under the name by which the others import it, such as "layers" or "models.conv".
    """

    def __init__(self, package: str, files: Mapping[str, SourceFile]) -> None:
        self.package, self.files = package, files
        self.modules: dict[str, ModuleType] = {package: _PortableModule(package)}  # by their full names

    def __reduce__(self) -> tuple:
        return Importer, (self.package, self.files)

    def load(self, name: str) -> ModuleType:
        """Returns the module of one of `files`, and runs it and its parent packages if this is its first use."""
        full_name = f"{self.package}.{name}" if name else self.package
        parent_name, _, attribute = name.rpartition(".")
        if name:
            parent = self.load(parent_name)  # running it may load this module too
            if full_name not in self.modules:
                setattr(parent, attribute, self._run(full_name, self.files[name]))
        return self.modules[full_name]

    def __call__(self, statement: str, package: str, name: str) -> object:
        """Runs an import statement that stood inside a function, and returns what it binds to `name`."""
        namespace = {"__builtins__": self._builtins(), "__package__": package}
        exec(statement, namespace)
        return namespace[name]

    def _run(self, full_name: str, file: SourceFile) -> ModuleType:
        """Executes a file as a new module and returns it. The module stays in `modules` unless the file raises."""
        module = self.modules[full_name] = _PortableModule(full_name)
        module.__file__ = str(file.path)
        module.__package__ = full_name if file.is_package else full_name.rpartition(".")[0]
        vars(module).update({"__builtins__": self._builtins(), _HOOK: self})
        tree = _InnerImports(self.files).visit(ast.parse(file.text, str(file.path)))
        try:
            with _visible(module):
                exec(compile(ast.fix_missing_locations(tree), str(file.path), "exec"), vars(module))
                for value in list(vars(module).values()):
                    if isinstance(value, type) and issubclass(value, BaseModel) and value.__module__ == full_name:
                        value.model_rebuild()  # pydantic needs the module in order to read its type hints
        except BaseException:
            del self.modules[full_name]
            raise
        return module

    def _builtins(self) -> dict[str, Any]:
        """Returns Python's built-ins, with `__import__` replaced by this importer's."""
        return vars(builtins) | {"__import__": self._import}

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        """Stands in for `__import__`: it serves the user's files, and leaves all else to Python."""
        if level:
            full_name = resolve_name("." * level + name, globals["__package__"])
            name = full_name.removeprefix(self.package).removeprefix(".")
            if name and name not in self.files:
                raise ModuleNotFoundError(f"No module named '{name}'")
        elif name not in self.files:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = self.load(name)
        for attribute in fromlist or ():
            if not hasattr(module, attribute) and (submodule := f"{name}.{attribute}".lstrip(".")) in self.files:
                self.load(submodule)
        return module if fromlist else self.load(name.partition(".")[0])


class _PortableModule(ModuleType):
    """A module that is pickled with its contents, even where modules refer to each other in a circle."""

    def __reduce__(self) -> tuple:
        contents = {name: value for name, value in vars(self).items() if name != "__builtins__"}
        return _PortableModule, (self.__name__,), contents


class _InnerImports(ast.NodeTransformer):
    """Rewrites imports of the user's files inside functions as calls of the importer.

    A function that was sent to a worker keeps the globals that it names, but loses its custom `__import__`.
    """

    def __init__(self, files: Mapping[str, SourceFile]) -> None:
        self._files, self._depth = files, 0

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self._depth += 1
        self.generic_visit(node)
        self._depth -= 1
        return node

    def visit_Import(self, node: ast.Import) -> ast.AST | list[ast.stmt]:
        if not self._depth or not any(alias.name in self._files for alias in node.names):
            return node
        return [_call_importer(node, alias.asname or alias.name.partition(".")[0]) for alias in node.names]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | list[ast.stmt]:
        if not self._depth or not (node.level or node.module in self._files):
            return node
        return [_call_importer(node, alias.asname or alias.name) for alias in node.names]


def _call_importer(statement: ast.stmt, name: str) -> ast.stmt:
    """Returns an assignment to `name` that runs an import statement through the importer, at the same line."""
    (call,) = ast.parse(f"{name} = {_HOOK}({ast.unparse(statement)!r}, __package__, {name!r})").body
    for node in ast.walk(call):
        ast.copy_location(node, statement)
    return call


@contextmanager
def _visible(module: ModuleType) -> Iterator[None]:
    """Puts a module in `sys.modules` for a moment, where dataclasses and pydantic look for it."""
    sys.modules[module.__name__] = module
    try:
        yield
    finally:
        del sys.modules[module.__name__]

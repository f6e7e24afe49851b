"""Finds the class or function that a user names: in a file, in a package, or in the running script or notebook."""

import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from cate_sweep.errors import InputError, suggest
from cate_sweep.hashing import digest
from cate_sweep.source_code.consent import remember_as_run, was_run
from cate_sweep.source_code.live import live_hash
from cate_sweep.source_code.packages import package_hash
from cate_sweep.source_code.reachable import code_hash
from cate_sweep.source_code.user_files import UserFiles, files_of, load_file

_passed: dict[str, Any] = {}  # what was passed from Python and cannot be imported, under the name that it was given


@dataclass(frozen=True, eq=False)
class Definition:
    """A user's class, function or object that a search space names, with where it came from."""

    value: Any
    name: str  # within its file or module
    files: UserFiles | None  # None unless it was named by its file
    outside_hash: str  # A hash of its code outside `files`, such as its package's version.


def names_file(name: str) -> bool:
    """Whether a name is of the form "FILE.py:NAME", and not "package.module:NAME" or a built-in's."""
    place = name.rpartition(":")[0]
    is_module = all(part.isidentifier() for part in place.split(".")) and not place.endswith(".py")
    return bool(place) and not is_module


def find_definition(name: str) -> Definition:
    """Returns what "FILE.py:NAME" or "package.module:NAME" names. That runs the file, or imports the module.

    Raises:
        InputError: There is no such thing, or its file or module fails.
    """
    place, _, attribute = name.rpartition(":")
    remember_as_run(_place(name), attribute)
    if name in _passed:
        return Definition(_passed[name], attribute, None, live_hash(_passed[name]))
    files = load_file(Path(place)) if names_file(name) else None
    module = files.module if files else _import(place)
    if not hasattr(module, attribute):
        own = [key for key, value in vars(module).items() if _home(value).partition(".")[0] == _top(module.__name__)]
        hint = "Pass the class itself, from Python." if place == "__main__" else suggest(attribute, own)
        raise InputError(f"{place} defines no method '{attribute}'. {hint}")
    value = getattr(module, attribute)
    if place == "__main__":
        return Definition(value, attribute, None, live_hash(value))
    return Definition(value, attribute, files, _packages_hash(value, [] if files else [place]))


def is_trusted(name: str) -> bool:
    """Whether a name is that of a built-in method, or of code that this user has had `find_definition` run."""
    return ":" not in name or was_run(_place(name), name.rpartition(":")[2])


def _place(name: str) -> Path | str:
    """Returns the file or the module that a name points into."""
    place = name.rpartition(":")[0]
    return Path(place) if names_file(name) else place


def name_definition(value: Any) -> str:
    """Returns a name under which `find_definition` finds a class, a function or an object in this process.

    A value that cannot be imported under that name is remembered for `find_definition`.
    """
    if hasattr(value, "__qualname__"):
        place, attribute = value.__module__, value.__name__
        if files := files_of(place):
            return f"{files.path}:{attribute}"
    else:  # an object is called after the variable that holds it
        variables = [key for key, each in vars(sys.modules["__main__"]).items() if each is value and key[0] != "_"]
        place, attribute = "__main__", variables[0] if variables else type(value).__name__
    name = f"{place}:{attribute}"
    _passed.pop(name, None)
    if getattr(sys.modules.get(place), attribute, None) is not value:
        _passed[name] = value
    return name


def _import(module: str) -> Any:
    """Imports and returns a module, and turns any error into an `InputError`."""
    try:
        return import_module(module)
    except Exception as error:
        hint = "Install it, or name a file as FILE.py:NAME" if isinstance(error, ImportError) else "Correct it"
        raise InputError(f"{module} cannot be imported: {type(error).__name__}: {error}. {hint}.") from error


def _packages_hash(value: Any, named: list[str]) -> str:
    """Hashes the named modules' packages, and those from which a value or its base classes come."""
    homes = [home for home in map(_home, getattr(value, "__mro__", [value])) if not files_of(home)]
    which: object = getattr(value, "__qualname__", None)  # a file may take the name from any other file or package
    if which:
        which = code_hash(value) if files_of(_home(value)) else [_home(value), which]
    return digest(which, {top: package_hash(top) for top in map(_top, [*named, *homes])})


def _home(value: Any) -> str:
    """Returns the name of the module that defines a value, or else its class."""
    return getattr(value, "__module__", None) or type(value).__module__


def _top(module: str) -> str:
    """Returns the top-level package of a dotted module name."""
    return module.partition(".")[0]

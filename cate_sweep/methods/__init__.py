"""The methods that ship, and finding one by its name."""

import hashlib
import pkgutil
import sys
import traceback
import types
from pathlib import Path

from cate_sweep.errors import InputError, suggest
from cate_sweep.methods.method import Method

BUILT_IN = {
    "cate": "cate:Cate",
    "jcfa": "jcfa:Jcfa",
    "simclr": "simclr:Simclr",
    "contrastive_mixup": "contrastive_mixup:ContrastiveMixup",
    "linear": "linear:Linear",
    "erm": "erm:Erm",
    "dann": "dann:Dann",
    "rsc": "rsc:Rsc",
    "mixup": "mixup:Mixup",
    "mmd": "mmd:Mmd",
    "coral": "coral:Coral",
    "group_dro": "group_dro:GroupDro",
    "nsdanet": "nsdanet:Nsdanet",
}

_own: dict[str, types.ModuleType] = {}  # by the hash of the file


def find_method(name: str) -> type[Method]:
    """A built-in method, or a user's as "path/to/file.py:Class"."""
    if name in BUILT_IN:
        return pkgutil.resolve_name(f"{__name__}.{BUILT_IN[name]}")
    file, colon, attribute = name.rpartition(":")
    if not colon:
        raise InputError(f"unknown method '{name}'. {suggest(name, BUILT_IN)} Your own is named as file.py:Class.")
    found = vars(_load(Path(file)))
    methods = [key for key, value in found.items() if _is_method(value) and value.__module__ == found["__name__"]]
    if attribute not in methods:
        hint = suggest(attribute, methods) if methods else "Define a subclass of cate_sweep.Method there."
        raise InputError(f"{file} defines no method '{attribute}'. {hint}")
    return found[attribute]


def short_name(name: str) -> str:
    """Without the folder, which is no part of a trial."""
    return Path(name).name


def place_of(error: BaseException, file: str | Path) -> str:
    """Where in a user's file an error arose, as the start of a message."""
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    return f"{file}, line {lines[-1]}: " if lines else ""


def _is_method(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Method)


def _load(path: Path) -> types.ModuleType:
    if not path.is_file():
        raise InputError(f"{path} is not a file. A method's path is relative to the search space that names it.")
    source = path.read_bytes()
    digest = hashlib.sha256(source).hexdigest()[:16]
    if digest not in _own:
        module = sys.modules[f"own_{digest}"] = types.ModuleType(f"own_{digest}")
        module.__file__ = str(path)
        try:
            exec(compile(source, str(path), "exec"), vars(module))
            for method in filter(_is_method, list(vars(module).values())):
                if method.__module__ == module.__name__:
                    method.revision = f"{method.revision}+{digest}"
                    method.model_rebuild()
        except Exception as error:
            place = place_of(error, path) or f"{path}: "
            raise InputError(f"{place}{type(error).__name__}: {error}. Correct the file.") from error
        finally:
            del sys.modules[module.__name__]  # so that its classes reach the workers by value
        _own[digest] = module
    return _own[digest]

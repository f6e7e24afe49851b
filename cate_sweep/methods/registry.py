"""Finds a method by its name: a built-in one in the table below, or a user's in their file."""

import pkgutil
from functools import cache
from pathlib import Path

from cate_sweep.errors import InputError, suggest
from cate_sweep.methods.method import Method
from cate_sweep.source_code import UserFiles, files_hash, files_of, load_file

# To add a method, write its module and add a line here. A module is imported only when a sweep uses it.
BUILT_IN = {
    "cate": "cate_sweep.methods.cate:Cate",
    "jcfa": "cate_sweep.methods.jcfa:Jcfa",
    "simclr": "cate_sweep.methods.simclr:Simclr",
    "contrastive_mixup": "cate_sweep.methods.contrastive_mixup:ContrastiveMixup",
    "linear": "cate_sweep.methods.linear:Linear",
    "erm": "cate_sweep.methods.erm:Erm",
    "dann": "cate_sweep.methods.dann:Dann",
    "rsc": "cate_sweep.methods.rsc:Rsc",
    "mixup": "cate_sweep.methods.mixup:Mixup",
    "mmd": "cate_sweep.methods.mmd:Mmd",
    "coral": "cate_sweep.methods.coral:Coral",
    "group_dro": "cate_sweep.methods.group_dro:GroupDro",
    "nsdanet": "cate_sweep.methods.nsdanet:Nsdanet",
    "csp_lda": "cate_sweep.methods.classical:CspLda",
    "tangent_space": "cate_sweep.methods.classical:TangentSpace",
    "mdm": "cate_sweep.methods.classical:Mdm",
    "xdawn": "cate_sweep.methods.classical:Xdawn",
}


def find_method(name: str) -> type[Method]:
    """Returns the class of a built-in method, or of a user's that is named as "path/to/file.py:Class".

    Naming a user's method runs its file. Raises `InputError` if there is no such method, or if the file fails.
    """
    if name in BUILT_IN:
        return pkgutil.resolve_name(BUILT_IN[name])
    file, colon, attribute = name.rpartition(":")
    if not colon:
        raise InputError(f"unknown method '{name}'. {suggest(name, BUILT_IN)} Your own is named as file.py:Class.")
    module = load_file(Path(file)).module
    methods = {key: value for key, value in vars(module).items() if _is_method(value) and files_of(value.__module__)}
    if attribute not in methods:
        hint = suggest(attribute, methods) if methods else "Define a subclass of cate_sweep.Method there."
        raise InputError(f"{file} defines no method '{attribute}'. {hint}")
    return methods[attribute]


def short_name(name: str) -> str:
    """Returns a method's name as the results show it, which is without the folder of a user's file."""
    return Path(name).name


def user_files(method: type[Method]) -> UserFiles | None:
    """Returns the files that define a user's method, or None for a built-in one."""
    return files_of(method.__module__)


@cache
def user_code_hash(method: type[Method], follow_built_ins: bool = True) -> str | None:
    """Returns a hash of the code in a user's files, or None for a built-in method.

    Subclasses of `Method` are left out. They act only through the stages that they return, and those are hashed
    as values, so a method can gain a parameter and keep its results.
    """
    if not (files := user_files(method)):
        return None
    values = [value for module in files.importer.modules.values() for value in vars(module).values()]
    methods = frozenset(f"{value.__module__}.{value.__qualname__}" for value in values if _is_method(value))
    return files_hash(files, methods, follow_built_ins)


def _is_method(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Method)

"""Finds a method by its name: a built-in one in the table below, or a user's in their file or package."""

import pkgutil
from functools import cache
from pathlib import Path

from torch import nn

from cate_sweep.errors import InputError, suggest
from cate_sweep.hashing import digest
from cate_sweep.methods.adapters import Adapter
from cate_sweep.methods.estimator import estimator_method, makes_estimator
from cate_sweep.methods.method import Method
from cate_sweep.methods.module import makes_module, module_method
from cate_sweep.source_code import Definition, UserFiles, files_hash, files_of, find_definition, package_hash

# To add a method, write its module and add a line here. A module is imported only when a sweep uses it.
BUILT_IN = {
    "cate": "cate_sweep.methods.cate:Cate",
    "jcfa": "cate_sweep.methods.jcfa:Jcfa",
    "simclr": "cate_sweep.methods.simclr:Simclr",
    "contrastive_mixup": "cate_sweep.methods.contrastive_mixup:ContrastiveMixup",
    "dgcnn": "cate_sweep.methods.dgcnn:Dgcnn",
    "e2stn": "cate_sweep.methods.e2stn:E2stn",
    "gecnn": "cate_sweep.methods.gecnn:Gecnn",
    "linear": "cate_sweep.methods.linear:Linear",
    "erm": "cate_sweep.methods.erm:Erm",
    "dann": "cate_sweep.methods.dann:Dann",
    "rsc": "cate_sweep.methods.rsc:Rsc",
    "mixup": "cate_sweep.methods.mixup:Mixup",
    "mmd": "cate_sweep.methods.mmd:Mmd",
    "coral": "cate_sweep.methods.coral:Coral",
    "group_dro": "cate_sweep.methods.group_dro:GroupDro",
    "nsdanet": "cate_sweep.methods.nsdanet:Nsdanet",
    "eegnet": "cate_sweep.methods.eegnet:Eegnet",
    "shallow_convnet": "cate_sweep.methods.shallow_convnet:ShallowConvnet",
    "eeg_conformer": "cate_sweep.methods.eeg_conformer:EegConformer",
    "csp_lda": "cate_sweep.methods.classical:CspLda",
    "tangent_space": "cate_sweep.methods.classical:TangentSpace",
    "mdm": "cate_sweep.methods.classical:Mdm",
    "xdawn": "cate_sweep.methods.classical:Xdawn",
}

_adapted: dict[tuple[str, int, str], type[Method]] = {}  # only stages of the very same class can share a pack


def find_method(name: str) -> type[Method]:
    """Returns the class of a built-in method, or of a user's that is named as "FILE.py:NAME" or "package.module:NAME".

    Naming a user's method runs its file. Raises `InputError` if there is no such method, or if the file fails.
    """
    if name in BUILT_IN:
        return pkgutil.resolve_name(BUILT_IN[name])
    if ":" not in name:
        raise InputError(f"unknown method '{name}'. {suggest(name, BUILT_IN)} Your own is named as file.py:Class.")
    definition = find_definition(name)
    if _is_method(definition.value):
        return definition.value
    key = name, id(definition.value), definition.outside_hash
    if key not in _adapted:
        _adapted[key] = _adapt(definition)
    return _adapted[key]


def _adapt(definition: Definition) -> type[Method]:
    """Returns a method for a user's module or estimator, and raises `InputError` for anything else."""
    if makes_module(definition.value):
        return module_method(definition)
    if isinstance(definition.value, nn.Module):
        raise InputError(f"{definition.name} is a module that is already built. Give its class, so that seeds count.")
    if makes_estimator(definition.value):
        return estimator_method(definition)
    raise InputError(
        f"{definition.name} is neither a cate_sweep.Method, a subclass of nn.Module nor a scikit-learn estimator. "
        "Name one."
    )


def short_name(name: str) -> str:
    """Returns a method's name as the results show it, which is without the folder of a user's file."""
    return Path(name).name


def user_files(method: type[Method]) -> UserFiles | None:
    """Returns the files that define a user's method, or None if it was not named by its file."""
    return method.definition.files if issubclass(method, Adapter) else files_of(method.__module__)


def user_code_hash(method: type[Method], follow_built_ins: bool = True) -> str | None:
    """Returns a hash of the code behind a user's method, or None for a built-in method.

    Without `follow_built_ins`, it covers only the user's own files, and not the packages or layers that they use.
    """
    files = user_files(method)
    own = _files_hash(files, follow_built_ins) if files else None
    if not follow_built_ins:
        return own
    if issubclass(method, Adapter):
        return digest(own, method.definition.name, method.definition.outside_hash)
    return own or package_hash(method.__module__.partition(".")[0])


@cache
def _files_hash(files: UserFiles, follow_built_ins: bool) -> str:
    """Hashes a user's files without their subclasses of `Method`.

    Those act only through the stages that they return, which are hashed as values. So a method can gain a parameter
    and keep its results.
    """
    values = [value for module in files.importer.modules.values() for value in vars(module).values()]
    methods = frozenset(f"{value.__module__}.{value.__qualname__}" for value in values if _is_method(value))
    return files_hash(files, methods, follow_built_ins)


def _is_method(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Method)

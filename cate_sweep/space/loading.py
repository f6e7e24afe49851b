"""Combines a YAML file or a dict, its `demo` block and `--set` into one search space."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.errors import InputError, suggest
from cate_sweep.source_code import name_definition
from cate_sweep.space import yaml_text
from cate_sweep.space.datasets import with_python_objects
from cate_sweep.space.space import Space

MAX_BYTES = 2**20

Overrides = Iterable[str] | Mapping[str, Any]


def load_space(
    space: str | Path | Mapping[str, Any],
    demo: bool = False,
    overrides: Overrides = (),
    datasets: Mapping[str, Any] | None = None,
) -> Space:
    """Reads and validates a search space, and raises `InputError` for any mistake in it.

    Args:
        space: A YAML file, whose paths are relative to its folder, or a dict of the same keys.
        demo: Whether to apply the changes under its `demo` key.
        overrides: Further changes, as `["params.lr=1e-3"]` or `{"params.lr": 1e-3}`.
        datasets: `mne.Epochs` or arrays, by the names that the tasks call them.
    """
    if isinstance(space, Mapping):
        document, path, folder = _plain(space), name_of(space), Path.cwd()
    else:
        document, path, folder = _read(Path(space)), name_of(space), Path(space).resolve().parent
    demo_changes = document.pop("demo", None) or {}
    if not isinstance(demo_changes, dict):
        raise InputError(f"{path}: demo: should be a mapping, such as {{params: {{epochs: 2}}}}.")
    if demo:
        document = _merge(document, demo_changes)
    for key, value in overrides.items() if isinstance(overrides, Mapping) else map(_assignment, overrides):
        if "." not in key and key not in Space.model_fields:
            raise InputError(
                f"{path}: unknown key '{key}'. {suggest(key, Space.model_fields)} A parameter is params.{key}."
            )
        document = _assign(document, _path_of(key), value, key)
    document = _with_names(document, {})
    if datasets is not None:
        document = document | {"datasets": with_python_objects(document.get("datasets") or {}, datasets)}
    return Space.parse(document, path).anchored(folder)


def name_of(space: str | Path | Mapping[str, Any]) -> str:
    """Returns what messages call a search space."""
    return "the search space" if isinstance(space, Mapping) else str(Path(space))


def _read(path: Path) -> dict[str, Any]:
    """Returns the mapping in a YAML file. Raises `InputError` if it is missing, over 1 MB, invalid or no mapping."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Name a search space; 'cate-sweep init' writes some to start from.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, too large for a search space. Name a YAML file.")
    document = yaml_text.parse(path.read_bytes(), path)
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a search space. It needs at least the keys 'name' and 'tasks'.")
    return document


def _plain(value: Any) -> Any:
    """Returns a copy in the types that YAML gives, so that a range or a NumPy array serves as a list."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def _with_names(value: Any, named: dict[str, Any], is_method: bool = False) -> Any:
    """Returns a copy in which each class, function or estimator under a key "method" is replaced by its name.

    The objects are added to `named`. Raises `InputError` if two different ones would get the same name.
    """
    if isinstance(value, dict):
        return {key: _with_names(item, named, is_method or key == "method") for key, item in value.items()}
    if is_method and isinstance(value, list):
        return [_with_names(item, named, is_method) for item in value]
    if not is_method or not (callable(value) or hasattr(value, "fit")):
        return value
    if named.setdefault(name := name_definition(value), value) is not value:
        raise InputError(f"two different methods are both called {name}. Give each a name of its own.")
    return name


def _merge(base: Any, changes: Any) -> Any:
    """Returns `base` with `changes` applied, going into nested mappings."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merge(base.get(key), value) for key, value in changes.items()}


def _assignment(text: str) -> tuple[str, Any]:
    """Returns the key and the YAML value of a `--set KEY=VALUE`, and raises `InputError` if it is malformed."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise InputError(f"--set {text}: expected KEY=VALUE, such as params.lr=1e-3.")
    return key.strip(), yaml_text.parse(value, f"--set {key}")


def _path_of(key: str) -> list[str]:
    """Splits a key of `--set` at its dots, but keeps a parameter such as "protocol.validation" whole."""
    path = key.split(".")
    if len(path) > 2 and path[0] in ("params", "studies"):
        for place in range(1 if path[0] == "params" else 2, len(path) - 1):
            if path[place] in ("protocol", "preprocessing", "dataset"):
                return [*path[:place], f"{path[place]}.{path[place + 1]}", *path[place + 2 :]]
    return path


def _assign(node: Any, keys: list[str], value: Any, path: str) -> Any:
    """Returns a copy of `node` with `value` set under the nested `keys`. It copies since YAML aliases share nodes.

    Missing mappings are created. A key that leads into a scalar or past a list's end raises `InputError`.
    """
    if not keys:
        return value
    key, *rest = keys
    if node is None or isinstance(node, dict):
        return (node or {}) | {key: _assign((node or {}).get(key), rest, value, path)}
    if isinstance(node, list) and key.isdecimal() and (index := int(key)) < len(node):
        return [*node[:index], _assign(node[index], rest, value, path), *node[index + 1 :]]
    raise InputError(f"--set {path}: there is no '{key}' to set there. Lists count from 0, as in tasks.0.classes.")

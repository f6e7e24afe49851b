"""From a study's values to validated configs."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from cate_sweep.errors import InputError, suggest
from cate_sweep.methods import find_method, short_name
from cate_sweep.methods.method import Method
from cate_sweep.protocols import PROTOCOLS, Protocol
from cate_sweep.space import Space
from cate_sweep.space.studies import Grid, Search, Study
from cate_sweep.store.format import SCHEMAS

_NOT_SEARCHED = {"validation", "validation_split", "split", "sample"}  # their validation scores do not compare


@dataclass(frozen=True, eq=False)
class Config:
    method_name: str  # with its folder, if it is a user's
    method: Method
    protocol: Protocol

    @cached_property
    def values(self) -> dict[str, Any]:
        parameters = self.protocol.model_dump(mode="json") | self.method.model_dump(mode="json")
        return {"method": short_name(self.method_name), **parameters}

    @cached_property
    def key(self) -> str:
        return json.dumps([self.values, self.method.revision], sort_keys=True)

    def swept(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.values[name] for name in names if name in self.values}


def label(swept: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")

    return ", ".join(f"{name}={text(value)}" for name, value in swept.items()) or "base"


class Configs:
    """Resolves values against the space's `params` and the defaults."""

    def __init__(self, space: Space) -> None:
        self._space, self._protocol = space, PROTOCOLS[space.protocol]
        self.studies = _studies(space)
        names = {study: self.methods_of(values) for study, values in self.studies.items()}
        self._methods = {name: find_method(name) for group in names.values() for name in group}
        self._check_columns()
        self._check_known(space.params, self._methods, "params")
        for study, values in self.studies.items():
            self._check_known(values.ranges if isinstance(values, Search) else values, names[study], f"studies.{study}")
        self.base = self.resolve({}, "params") if space.method[0] in self._methods else None

    def resolve(self, values: Mapping[str, Any], where: str) -> Config:
        name = values.get("method", self._space.method[0])
        given = self._space.params | dict(values)
        method, protocol = (
            kind.parse({key: value for key, value in given.items() if key in kind.model_fields}, where)
            for kind in (self._methods[name], self._protocol)
        )
        assert isinstance(method, Method) and isinstance(protocol, Protocol)
        return Config(name, method, protocol)

    def grid(self, study: str, grid: Grid) -> Iterator[tuple[dict[str, Any], Config]]:
        """The swept values and the config, once each: a method ignores a parameter that it lacks."""
        seen = set()
        for values in product(*grid.values()):
            config = self.resolve(dict(zip(grid, values, strict=True)), f"studies.{study}")
            if config.key not in seen:
                seen.add(config.key)
                yield config.swept(grid), config

    def check_ranges(self, study: str, search: Search) -> None:
        if fixed := _NOT_SEARCHED & search.ranges.keys():
            raise InputError(f"studies.{study}: '{min(fixed)}' changes the validation data. Sweep it in a grid.")
        for method in self.methods_of(search):
            if search.halving and "epochs" not in self._methods[method].model_fields:
                raise InputError(f"studies.{study}: halving shortens 'epochs', which {method} lacks. Remove 'halving'.")
            for name, values in search.ranges.items():
                kinds = self._protocol.model_fields | self._methods[method].model_fields
                if (values.uniform or values.log) and name in kinds and kinds[name].annotation is int:
                    raise InputError(f"studies.{study}: '{name}' is a whole number. Use an integer or choice range.")
                for value in values.corners:
                    config = self.resolve({"method": method, name: value}, f"studies.{study}")
                    if not config.protocol.validation:
                        raise InputError(
                            f"studies.{study}: a search needs validation data. Add validation: 0.25 to params."
                        )

    def shared_params(self) -> dict[str, Any]:
        """`params`, with every default on which the swept methods agree."""
        found: dict[str, list[Any]] = {}
        for method in self._methods.values():
            for name, field in (self._protocol.model_fields | method.model_fields).items():
                if not field.is_required():
                    found.setdefault(name, []).append(field.get_default(call_default_factory=True))
        agreed = {name: values[0] for name, values in found.items() if values.count(values[0]) == len(values)}
        return agreed | self._space.params

    def methods_of(self, study: Study) -> list[str]:
        if isinstance(study, Search):
            names = study.ranges["method"].corners if "method" in study.ranges else self._space.method[:1]
        else:
            names = study.get("method", self._space.method[:1])
        return [str(name) for name in names]

    def _check_known(self, names: Iterable[str], methods: Iterable[str], where: str) -> None:
        known = ["method", *self._protocol.model_fields]
        known += [name for method in methods for name in self._methods[method].model_fields]
        for name in names:
            if name not in known:
                key = next((key for key in (name, f"{name}s") if key in Space.model_fields), None)
                hint = f"'{key}' is a key of the file itself." if key else suggest(name, known)
                owners = ", ".join(map(short_name, methods))
                raise InputError(f"{where}: '{name}' is no parameter of {owners} or {self._space.protocol}. {hint}")

    def _check_columns(self) -> None:
        """Each parameter becomes a column of one type, and each method a name."""
        taken = {*SCHEMAS["trials"].names, *self._protocol.model_fields}
        kinds: dict[str, bool] = {}
        for method_name, method in self._methods.items():
            for name, field in method.model_fields.items():
                is_number = type(field.default) in (int, float)
                if name in taken or (field.default is not None and kinds.setdefault(name, is_number) != is_number):
                    raise InputError(f"{method_name}: the results use '{name}' for something else. Rename it.")
        if len({*map(short_name, self._methods)}) < len(self._methods):
            raise InputError("two methods have the same file name and class. Rename one file.")


def _studies(space: Space) -> dict[str, Study]:
    """With several methods at the top of the file, each grid is run for each."""
    studies = space.studies or {"base" if len(space.method) == 1 else "methods": {}}
    if len(space.method) == 1:
        return studies
    if any(isinstance(study, Search) and "method" not in study.ranges for study in studies.values()):
        raise InputError("a search needs one 'method', or a range for it such as method: {choice: [erm, dann]}.")
    return {
        name: each if isinstance(each, Search) else {"method": space.method} | each for name, each in studies.items()
    }


def most_configs(study: Study) -> int:
    if isinstance(study, Search):
        return study.budget * (2 if study.halving else 1)
    return math.prod(map(len, study.values()))

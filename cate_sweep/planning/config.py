"""A config: one value for each parameter of a method, a protocol and the preprocessing."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

from pydantic.fields import FieldInfo

from cate_sweep.data.registry import find_dataset, parameters_of
from cate_sweep.errors import InputError, suggest
from cate_sweep.methods import find_method, short_name
from cate_sweep.methods.method import Method
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.protocols import PROTOCOLS, Protocol
from cate_sweep.schema import Schema
from cate_sweep.space import Space


@dataclass(frozen=True, eq=False)
class Config:
    """Validated values for all parameters, in one object for each part of the pipeline.

    To add a part, add its field here and its class in `_schema_of_classes`.
    """

    method_name: str  # a built-in's name, or "/path/to/file.py:Class"
    method: Method
    protocol: Protocol
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    dataset: Schema = field(default_factory=Schema)  # the parameters of the built-in datasets that the tasks name

    @property
    def parts(self) -> dict[str, Schema]:
        """The validated values of each part, under the part's name."""
        return {part: getattr(self, part) for part in self._schema.parts}

    @cached_property
    def values(self) -> dict[str, Any]:
        """The value of every parameter, under the name that users write."""
        schema = self._schema
        dumps = {part: values.model_dump(mode="json") for part, values in self.parts.items()}
        values = {name: dumps[parameter.part][parameter.key] for name, parameter in schema.parameters.items()}
        return {"method": short_name(self.method_name), **values}

    @cached_property
    def columns(self) -> dict[str, Any]:
        """The values as `trials.parquet` holds them, with lists and mappings as JSON."""
        values = self.values.items()
        return {name: json.dumps(value) if isinstance(value, list | dict) else value for name, value in values}

    @cached_property
    def key(self) -> str:
        """Text that is equal for equal configs within one plan."""
        return json.dumps(self.values, sort_keys=True)

    def swept(self, names: Iterable[str]) -> dict[str, Any]:
        """Returns the values of the named parameters, leaving out those that this config's method lacks."""
        columns = {name: self._schema.aliases.get(name, name) for name in names}
        return {name: self.values[column] for name, column in columns.items() if column in self.values}

    @property
    def _schema(self) -> ConfigSchema:
        return _schema_of_classes(type(self.method), type(self.protocol), type(self.dataset))


class Parameter(NamedTuple):
    """Where a parameter of a search space belongs."""

    part: str  # the field of `Config` that holds it, such as "protocol"
    key: str  # its name within that part
    field: FieldInfo


class ConfigSchema:
    """The parameters that one method and one protocol accept together.

    Where two parts have a parameter of the same name, that name is the later part's, and so the method's wins.
    Any parameter can also be named with its part, as in "protocol.validation". `defaults` replace the parts' own.
    """

    def __init__(self, defaults: Mapping[str, Any], **parts: type[Schema]) -> None:
        self.defaults, self.parts = defaults, parts
        owners = {key: part for part, schema in parts.items() for key in schema.model_fields}
        self.parameters: dict[str, Parameter] = {}
        self.aliases: dict[str, str] = {}  # from each accepted spelling to its key in `parameters`
        for part, schema in parts.items():
            for key, info in schema.model_fields.items():
                name = key if owners[key] == part else f"{part}.{key}"
                self.parameters[name] = Parameter(part, key, info)
                self.aliases[name] = self.aliases[f"{part}.{key}"] = name

    def find(self, name: str) -> Parameter | None:
        """Returns the parameter that a name means, or None if no part has it."""
        return self.parameters[self.aliases[name]] if name in self.aliases else None

    def parse(self, method_name: str, values: Mapping[str, Any], where: str) -> Config:
        """Validates values, ignoring those that no part has. `where` starts the message of any `InputError`."""
        given: dict[str, dict[str, Any]] = {part: {} for part in self.parts}
        for name, value in {**self.defaults, **values}.items():
            if parameter := self.find(name):
                given[parameter.part][parameter.key] = value
        parsed: dict[str, Any] = {part: schema.parse(given[part], where) for part, schema in self.parts.items()}
        return Config(method_name, **parsed)


def schema_of(method_name: str, space: Space) -> ConfigSchema:
    """Returns the parameters that a method accepts together with a space's protocol, preprocessing and datasets."""
    built_in = (find_dataset(name, space.datasets) for name in space.dataset_names if name not in space.datasets)
    datasets = parameters_of(tuple(built_in))
    return _schema_of_classes(find_method(method_name), find_protocol(space.protocol), datasets)


@cache
def _schema_of_classes(method: type[Method], protocol: type[Protocol], dataset: type[Schema]) -> ConfigSchema:
    return ConfigSchema(method.defaults, dataset=dataset, preprocessing=Preprocessing, protocol=protocol, method=method)


def find_protocol(name: str) -> type[Protocol]:
    """Returns the registered protocol of that name, or raises `InputError` with the nearest one."""
    if name not in PROTOCOLS:
        raise InputError(f"protocol: unknown protocol '{name}'. {suggest(name, PROTOCOLS)}")
    return PROTOCOLS[name]

"""The registry of datasets. Adding one takes a file with a `Dataset` subclass, and a line here."""

import pkgutil
from collections.abc import Iterable
from copy import copy
from functools import cache
from typing import Any

from pydantic import create_model

from cate_sweep.data.dataset import Dataset
from cate_sweep.errors import InputError, suggest
from cate_sweep.schema import Schema

# Datasets that a task can name as they are. The fields of their classes are parameters of the sweep.
BUILT_IN = {
    "seed": "cate_sweep.data.seed.mat:Seed",
    "seed-iv": "cate_sweep.data.seed.mat:SeedIV",
    "seed-v": "cate_sweep.data.seed.npz:SeedV",
    "seed-vii": "cate_sweep.data.seed.vii:SeedVII",
    "seed-raw": "cate_sweep.data.seed.raw:SeedRaw",
    "deap": "cate_sweep.data.emotion.deap:Deap",
    "dreamer": "cate_sweep.data.emotion.dreamer:Dreamer",
    "faced": "cate_sweep.data.emotion.faced:Faced",
    "bci-iv-2a": "cate_sweep.data.bci.download:Bci2a",
    "bci-iv-2b": "cate_sweep.data.bci.download:Bci2b",
}

# Kinds of dataset that a search space describes under `datasets:`, by the key that marks each kind.
KINDS = {
    "recordings": "cate_sweep.data.custom.recordings:RecordingsTable",
    "features": "cate_sweep.data.custom.features:FeatureTable",
    "bids": "cate_sweep.data.custom.bids:BidsFolder",
    "moabb": "cate_sweep.data.custom.moabb:MoabbDataset",
    "arrays": "cate_sweep.data.custom.arrays:ArraysFile",
    "reader": "cate_sweep.data.custom.reader:UserReader",
    "python": "cate_sweep.data.custom.python:PythonObjects",
}


def find_dataset(name: str, own: Iterable[str] = ()) -> type[Dataset]:
    """Returns the class of a built-in dataset. For an unknown name, the InputError suggests a user's `own` too."""
    if name not in BUILT_IN:
        raise InputError(f"unknown dataset '{name}'. {suggest(name, [*own, *BUILT_IN])} Your own go under 'datasets'.")
    return pkgutil.resolve_name(BUILT_IN[name])


def find_kind(key: str) -> type[Dataset]:
    """Returns the class of the entries under `datasets:` that have this key."""
    return pkgutil.resolve_name(KINDS[key])


@cache
def parameters_of(datasets: tuple[type[Dataset], ...]) -> type[Schema]:
    """Returns a schema of all the fields of these built-in datasets. Those that share a name are one parameter.

    Where their defaults differ, the parameter's is None, which leaves each dataset its own.
    """
    fields: dict[str, Any] = {}
    for dataset in datasets:
        for name, field in dataset.model_fields.items():
            if name in fields and fields[name][1].default != field.default:
                field = copy(field)
                field.default = None
            fields[name] = field.annotation, field
    return create_model("DatasetParameters", __base__=Schema, **fields) if fields else Schema


def built_in(name: str, parameters: Schema) -> Dataset:
    """Returns a built-in dataset with those of the parameters that it has."""
    dataset = find_dataset(name)
    return dataset.parse({key: value for key, value in parameters if key in dataset.model_fields}, name)

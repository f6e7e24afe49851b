"""`reader: FILE.py:NAME`: a user's own `Dataset` class."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from cate_sweep.data.dataset import Dataset, RawDataset, ReadRequest
from cate_sweep.data.recording import Recording
from cate_sweep.data.units import MICROVOLTS
from cate_sweep.errors import InputError, suggest
from cate_sweep.source_code import load_file, place_of
from cate_sweep.source_code.consent import remember_as_run


class UserReader(RawDataset):
    """A `Dataset` subclass in a user's file. The entry's keys, other than those of `RawDataset`, fill its fields."""

    reader: str
    options: dict[str, Any] = Field({})  # the values of its fields
    relative_to: Path = Path()  # the folder from which its relative paths start

    @model_validator(mode="wrap")
    @classmethod
    def _gather_options(cls, values: Any, validate: Any) -> Self:
        """Moves the keys that are not this class's fields into `options`, and then validates."""
        if isinstance(values, Mapping) and (
            other := {key: values[key] for key in values if key not in cls.model_fields}
        ):
            own = {key: value for key, value in values.items() if key not in other}
            values = own | {"options": {**own.get("options", {}), **other}}
        return validate(values)

    @property
    def code(self) -> tuple[Path, str]:
        """The file that reading runs, and the name of the class in it."""
        file, _, name = self.reader.rpartition(":")
        return self.relative_to / Path(file).expanduser(), name

    def read(self, request: ReadRequest) -> Iterator[Any]:
        if ":" not in self.reader:
            raise InputError(f"{request.name}: 'reader' should name a file and a class, as in my_data.py:MyData.")
        path, name = self.code
        remember_as_run(path, name)
        members = vars(load_file(path).module)
        classes = [key for key, value in members.items() if _is_users_dataset(value)]
        if name not in classes:
            hint = suggest(name, classes) if classes else "Define a subclass of cate_sweep.Dataset there."
            raise InputError(f"{path} defines no dataset '{name}'. {hint}")
        dataset = members[name].parse(self.options, f"datasets.{request.name}").anchored(self.relative_to)
        try:
            yield from map(self._in_stated_units, dataset.read(request))
        except InputError, MemoryError:
            raise
        except Exception as error:
            place = place_of(error, path) or f"{path}: "
            raise InputError(f"{place}{type(error).__name__}: {error}. Correct its read().") from error

    def _in_stated_units(self, part: Any) -> Any:
        """Converts a recording from the stated `units`, if any, to microvolts. Other parts are returned unchanged."""
        if not (self.units and isinstance(part, Recording)):
            return part
        return replace(part, x=np.asarray(part.x) * MICROVOLTS[self.units], units_stated=True, content="")


def _is_users_dataset(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Dataset) and value is not Dataset

"""The entries under `datasets:` in a search space. The key that an entry has tells its kind."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from cate_sweep.data.dataset import Dataset, RawDataset
from cate_sweep.data.registry import KINDS, find_kind
from cate_sweep.errors import InputError, suggest


def _of_its_kind(entry: Any) -> Dataset:
    """Validates an entry as the kind of dataset that its key names. Raises `ValueError` unless exactly one does."""
    if isinstance(entry, Dataset):
        return entry
    if not isinstance(entry, Mapping):
        raise ValueError("should be a mapping, such as {recordings: recordings.csv}")
    kinds = [key for key in KINDS if entry.get(key) is not None]
    if len(kinds) != 1:
        written = [key for key in KINDS if key != "python"]
        hints = [hint for key in entry if not kinds and (hint := suggest(key, written)).startswith("Did")]
        raise ValueError(" ".join([f"give exactly one of the keys {', '.join(written)}.", *hints[:1]]))
    return find_kind(kinds[0]).model_validate({key: value for key, value in entry.items() if value is not None})


DatasetEntry = Annotated[SerializeAsAny[Dataset], BeforeValidator(_of_its_kind)]


def with_python_objects(entries: Any, objects: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the entries under `datasets:` together with those given from Python.

    An object replaces the files of an entry of the same name, and keeps that entry's `events`, `clip` and `window`.
    """
    from cate_sweep.data.custom.python import save_objects

    if not (isinstance(objects, Mapping) and isinstance(entries, Mapping)):
        raise InputError("'datasets' should map names to data, as in datasets={'mine': epochs}.")
    entries = dict(entries)
    for name, value in objects.items():
        keys = entries.get(name) or {}
        if isinstance(keys, Mapping) and any(kind in keys for kind in KINDS):
            keys = {key: keys[key] for key in ("events", "clip", "window") if key in keys}
        units = RawDataset.parse(keys, f"datasets.{name}").units
        entries[name] = {**keys, "python": save_objects(name, value, units)}
    return entries

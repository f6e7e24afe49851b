"""The entries under `datasets:` in a search space. The key that an entry has tells its kind."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from cate_sweep.data.dataset import Dataset
from cate_sweep.data.registry import KINDS, find_kind
from cate_sweep.errors import suggest


def _of_its_kind(entry: Any) -> Dataset:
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

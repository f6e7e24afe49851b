"""What the caller of `run` or `dry_run` has asked for, checked as far as that is possible without any data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from cate_sweep.errors import InputError, suggest
from cate_sweep.space import Space

ExecutorName = Literal["auto", "ray", "local"]


@dataclass(frozen=True)
class RunRequest:
    """A search space with the options of one run. See `cate_sweep.run` for their meaning."""

    name: str  # What messages call the search space: usually its file's path.
    space: Space
    folder: Path
    demo: bool
    executor: str
    address: str | None
    pack: int | None

    def __post_init__(self) -> None:
        if any(place.is_file() for place in (self.folder, *self.folder.parents)):
            raise InputError(f"{self.folder} is, or lies under, a file. Name a folder with --out.")
        if self.pack is not None and self.pack < 1:
            raise InputError(f"A pack holds at least 1 trial, not {self.pack}.")
        if self.executor not in (names := get_args(ExecutorName)):
            raise InputError(f"There is no executor '{self.executor}'. {suggest(self.executor, names)}")
        if self.executor == "local" and self.address:
            raise InputError("--executor local trains in this process, and --address on a cluster. Give one of them.")

    @property
    def needs_ray(self) -> bool:
        """Whether Ray trains the sweep however small it is."""
        return self.executor == "ray" or (self.executor == "auto" and (self.demo or bool(self.address)))

    @property
    def is_likely_to_start_ray(self) -> bool:
        """Whether to start Ray before planning: if Ray is required or a built-in dataset is used, in a new folder."""
        has_built_in_data = any(name not in self.space.datasets for name in self.space.dataset_names)
        is_large = self.executor == "auto" and has_built_in_data and self.space.data is not None
        return (self.needs_ray or is_large) and not (self.folder / "plan.parquet").exists()

"""The plan that a sweep stores beside its results, from which a summary knows the studies and what is missing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ValidationError

from cate_sweep.files import atomic
from cate_sweep.space.published import Published
from cate_sweep.store.format import Damaged, crc32, reader, writer

_MANIFEST_KEY = b"cate_sweep.outline"
_CHECKSUM_KEY = b"cate_sweep.outline_crc32"  # Parquet has none for metadata. Older plans lack this one too.

# There is one row for each trial of each study, so a trial that two studies share has two.
MEMBERS = pa.schema(
    {
        "study": pa.string(),
        "config": pa.string(),  # a key of the study's `configs`
        "trial_id": pa.string(),
        "task": pa.string(),
        "subject": pa.string(),
        "session": pa.int64(),
        "fold": pa.int64(),  # absent in the folders of version 0.1.0
        "seed": pa.int64(),
        "base": pa.bool_(),  # whether its config is that of `params`, which a sweep need not contain
        "chosen": pa.bool_(),  # whether a finished search picked its config, on validation data
    }
)


Facts = dict[str, list[Any]]  # the distinct values that each setting has in a sweep


class StudyManifest(BaseModel):
    """A study's name, its kind, and the configs that it has asked for."""

    name: str
    sampler: str = "grid"  # or random, tpe
    configs: dict[str, dict[str, Any]]  # the swept values under each label, such as "lr=0.001, d_model=64"
    chosen: dict[str, dict[str, Any]] = {}  # by label, the `method` and `params` that run a search's choice
    chose_apart: bool = False  # whether each fold or tested subject had a search of its own


class TaskManifest(BaseModel):
    """A task's name, datasets, classes and notes."""

    name: str
    source: str | None = None
    target: str
    classes: list[str]
    notes: list[str] = []  # sentences on what its splits left out or narrowed
    inputs: Facts = {}  # the channels and the preprocessing of its target


class Manifest(BaseModel):
    """The facts about a sweep as a whole. It is kept as JSON in the metadata of `plan.parquet`."""

    name: str
    protocol: str
    simulated: bool
    tasks: list[TaskManifest]
    studies: list[StudyManifest]
    published: list[Published] = []
    timings: list[dict[str, Any]] = []  # how the configs place their windows. All use the clips that each one keeps
    space: dict[str, Any] = {}  # the search space as in `sweep.yaml`, without `published` and default parameters
    stages: dict[str, dict[str, Facts]] = {}  # the training options, by method and then by stage
    engine_revision: int = 0  # 0 in the folders of version 0.1.0


@dataclass(frozen=True)
class StoredPlan:
    """The contents of `plan.parquet`: the manifest, and a table of `MEMBERS`.

    A running sweep also gives `parameters`, with each member's values. That table is not written to the file.
    """

    manifest: Manifest
    members: pa.Table
    parameters: pa.Table | None = None

    @property
    def labels(self) -> list[str]:
        """The columns that `relabel` sets."""
        return ["task", "studies", *(self.parameters.column_names if self.parameters else [])]

    def relabel(self, trials: pa.Table) -> pa.Table:
        """Returns the trials' rows with their current task, study and method names, and any parameter added since.

        These can all change while a trial keeps its id.
        """
        if {"task", "studies"} & set(trials.column_names):
            names = self.members.group_by(["trial_id", "task"], use_threads=False).aggregate([("study", "list")])
            names = names.take(pc.index_in(trials["trial_id"], names["trial_id"].combine_chunks()))
            for column, values in ("task", names["task"]), ("studies", names["study_list"]):
                if column in trials.column_names:
                    trials = _with_column(trials, column, values)
        if self.parameters:
            current = self.parameters.take(pc.index_in(trials["trial_id"], self.members["trial_id"].combine_chunks()))
            for column, values in zip(current.column_names, current.columns, strict=True):
                if values.null_count < len(values):
                    trials = _with_column(trials, column, values)
        return trials

    def write(self, path: Path) -> None:
        """Writes the members atomically to a Parquet file, with the manifest in its metadata."""
        text = self.manifest.model_dump_json().encode()
        schema = self.members.schema.with_metadata({_MANIFEST_KEY: text, _CHECKSUM_KEY: crc32(text)})
        with atomic(path) as draft, writer(draft, schema) as out:
            out.write_table(self.members)

    @classmethod
    def read(cls, path: Path) -> StoredPlan:
        """Reads what `write` wrote. Raises `Damaged` if the manifest is not as it was written."""
        with reader(path) as file:
            members = file.read()
        stamps = members.schema.metadata or {}
        text = stamps.get(_MANIFEST_KEY, b"")
        if stamps.get(_CHECKSUM_KEY) not in (None, crc32(text)):
            raise Damaged(path)
        try:
            return cls(Manifest.model_validate_json(text), members)
        except ValidationError as error:
            raise Damaged(path) from error


def _with_column(table: pa.Table, name: str, values: pa.ChunkedArray) -> pa.Table:
    """Returns the table with the named column replaced, or appended if it has none."""
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, values)
    return table.append_column(name, values)

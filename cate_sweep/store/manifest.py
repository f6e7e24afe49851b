"""What a sweep set out to do: all that a summary needs beside the results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from cate_sweep.files import atomic
from cate_sweep.space.published import Published
from cate_sweep.store.format import reader, writer

_MANIFEST_KEY = b"cate_sweep.outline"

# One row per (study, trial): a trial that several studies share has several.
MEMBERS = pa.schema(
    {
        "study": pa.string(),
        "config": pa.string(),  # a key of the study's `configs`
        "trial_id": pa.string(),
        "task": pa.string(),
        "subject": pa.string(),
        "session": pa.int64(),
        "seed": pa.int64(),
        "base": pa.bool_(),  # of the `params` config, which a sweep need not contain
        "chosen": pa.bool_(),  # of the config that a finished search picked, on validation, for this task and subject
    }
)


class StudyManifest(BaseModel):
    name: str
    sampler: str = "grid"  # or random, tpe
    configs: dict[str, dict[str, Any]]  # label, such as "lr=0.001, d_model=64" -> the swept values


class TaskManifest(BaseModel):
    name: str
    source: str | None = None
    target: str
    classes: list[str]


class Manifest(BaseModel):
    name: str
    protocol: str
    simulated: bool
    tasks: list[TaskManifest]
    studies: list[StudyManifest]
    published: list[Published] = []


@dataclass(frozen=True)
class StoredPlan:
    manifest: Manifest
    members: pa.Table

    def relabel(self, trials: pa.Table) -> pa.Table:
        """Trials under the names of today's tasks and studies, which are no part of a trial's identity."""
        if not {"task", "studies"} & set(trials.column_names):
            return trials
        names = self.members.group_by(["trial_id", "task"], use_threads=False).aggregate([("study", "list")])
        names = names.take(pc.index_in(trials["trial_id"], names["trial_id"].combine_chunks()))
        for column, values in ("task", names["task"]), ("studies", names["study_list"]):
            if column in trials.column_names:
                trials = trials.set_column(trials.column_names.index(column), column, values)
        return trials

    def write(self, path: Path) -> None:
        schema = MEMBERS.with_metadata({_MANIFEST_KEY: self.manifest.model_dump_json()})
        with atomic(path) as draft, writer(draft, schema) as out:
            out.write_table(self.members)

    @classmethod
    def read(cls, path: Path) -> "StoredPlan":
        with reader(path) as file:
            members = file.read()
        return cls(Manifest.model_validate_json(members.schema.metadata[_MANIFEST_KEY]), members)

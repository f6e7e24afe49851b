"""Trials, and the trainings that they share. Both are named by all that can change their result."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, fields

from cate_sweep.engine.model import Shape, Stage
from cate_sweep.engine.pack import ComputeDtype
from cate_sweep.engine.sampling import steps_per_epoch
from cate_sweep.errors import InputError
from cate_sweep.methods import place_of
from cate_sweep.methods.method import Context
from cate_sweep.planning.configs import Config
from cate_sweep.protocols.split import Split
from cate_sweep.space import Task


@dataclass(frozen=True, eq=False, slots=True)
class StageRun:
    """One stage, on one split, from one seed."""

    id: str
    stage: Stage
    split: Split
    seed: int
    compute_dtype: ComputeDtype
    parent: "StageRun | None"
    is_last: bool
    method_name: str

    @property
    def chain(self) -> "list[StageRun]":
        return [*self.parent.chain, self] if self.parent else [self]

    @property
    def labelled(self) -> bool:
        return self.stage.labelled and self.stage.data == "train"

    @property
    def domains(self) -> tuple[int, ...]:
        if self.stage.data == "source":
            return (len(self.split.source or ()),)
        return self.split.domains if self.stage.by_domain else self.split.sizes[:1]

    @property
    def shape(self) -> Shape:
        return Shape(self.split.view.shape, len(self.split.classes) if self.labelled else 0, len(self.domains))

    @property
    def steps(self) -> int:
        return self.stage.epochs * steps_per_epoch(self.stage, self.domains)


@dataclass(frozen=True, eq=False, slots=True)
class Trial:
    id: str
    task: Task
    config: Config
    last: StageRun
    split: Split  # the training's has the same numbers, but may be another task's

    @property
    def target_access(self) -> str:
        split = self.split
        sees_test = split.scaled_by_recording or any(each.stage.companion == "test" for each in self.last.chain)
        seen = ["labelled-train"] * split.trains_on_target + ["unlabelled-test"] * sees_test
        return "+".join(seen) or "none"


def context_of(split: Split) -> Context:
    return Context(has_source=split.source is not None, has_domains=len(split.domains) > 1)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


class StageChain:
    """A config's stages in one context, checked against what the protocol offers."""

    def __init__(self, config: Config, context: Context) -> None:
        self.config, name = config, config.method_name
        try:
            self.stages = list(config.method.stages(context))
            self.keys = [self._key(stage) for stage in self.stages]
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        except Exception as error:
            place = place_of(error, name.rpartition(":")[0]) or f"{name}: "
            raise InputError(f"{place}{type(error).__name__}: {error}. Correct its stages().") from error
        if problem := next(self._problems(context), None):
            raise InputError(f"{name} {problem}")

    def _key(self, stage: Stage) -> str:
        values = {field.name: getattr(stage, field.name) for field in fields(stage)}
        values["model"] = f"{stage.model.__module__}.{stage.model.__qualname__}"
        return json.dumps([values, self.config.method.revision], sort_keys=True)

    def _problems(self, context: Context) -> Iterator[str]:
        if not self.stages or self.stages[-1].data != "train" or not self.stages[-1].labelled:
            yield "must end with a stage on the labelled training data."
        if len({stage.name for stage in self.stages}) < len(self.stages):
            yield "has two stages of one name. Rename one."
        for stage in self.stages:
            if "source" in (stage.data, stage.companion) and not context.has_source:
                yield f"needs a source corpus for its '{stage.name}' stage. Use protocol: cross-corpus."
            if stage.by_domain and not (context.has_domains and stage.data == "train"):
                yield "needs several subjects to train on. Use protocol: leave-one-subject-out, with enough subjects."

    def trial(self, task: Task, split: Split, seed: int, dtype: ComputeDtype, known: dict[str, StageRun]) -> Trial:
        """`known` holds the trainings so far, and gains this trial's."""
        if dtype == "bfloat16" and split.view.scaling == "none":
            dtype = "float32"  # bfloat16 would round away small changes to large inputs
        parent = None
        for stage, key in zip(self.stages, self.keys, strict=True):
            is_last = stage is self.stages[-1]
            data: list[object] = []
            if split.source and "source" in (stage.data, stage.companion):
                data += [split.source.fingerprint]
            if stage.data == "train" or stage.companion == "test":
                data += [split.fingerprint, split.keep_best]
            id = digest(parent and parent.id, key, data, seed, dtype, is_last)
            if id not in known:
                known[id] = StageRun(id, stage, split, seed, dtype, parent, is_last, self.config.method_name)
            parent = known[id]
        assert parent
        names = task.source, task.target, split.subject, split.session, split.classes
        return Trial(digest(parent.id, self.config.key, names), task, self.config, parent, split)

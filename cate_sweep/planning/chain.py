"""Turns a config into stages, and those into the stage runs and the trial of one split and seed."""

import json
from collections.abc import Iterator
from dataclasses import fields

from cate_sweep.engine.model import Stage
from cate_sweep.engine.pack import ComputeDtype
from cate_sweep.errors import InputError
from cate_sweep.hashing import digest
from cate_sweep.methods import place_of
from cate_sweep.methods.method import Context
from cate_sweep.planning.config import Config
from cate_sweep.planning.trials import StageRun, Trial
from cate_sweep.protocols.split import Split
from cate_sweep.space import Task


def context_of(split: Split) -> Context:
    """Returns what a split offers to a method beside its labelled training data."""
    return Context(has_source=split.source is not None, has_domains=len(split.domains) > 1)


class StageChain:
    """The stages of one config. Creating it raises `InputError` if they need more than the context offers."""

    def __init__(self, config: Config, context: Context) -> None:
        self.config, name = config, config.method_name
        try:
            self.stages = list(config.method.stages(context))
            self._keys = [self._key(stage) for stage in self.stages]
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
        """Yields each reason why the stages cannot run, as the end of a sentence that starts with the method."""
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
        """Returns the trial of one split and seed. It reuses the stage runs in `known`, and adds its new ones there."""
        if dtype == "bfloat16" and split.view.scaling == "none":
            dtype = "float32"  # bfloat16 would round away small changes to large inputs
        parent = None
        for stage, key in zip(self.stages, self._keys, strict=True):
            is_last = stage is self.stages[-1]
            id = digest(parent and parent.id, key, _data_read(stage, split), seed, dtype, is_last)
            if id not in known:
                known[id] = StageRun(id, stage, split, seed, dtype, parent, is_last, self.config.method_name)
            parent = known[id]
        assert parent
        names = task.source, task.target, split.subject, split.session, split.classes
        return Trial(digest(parent.id, self.config.key, names), task, self.config, parent, split)


def _data_read(stage: Stage, split: Split) -> list[object]:
    """Identifies the data that a stage reads. A stage that reads only the source is shared by all subjects."""
    data: list[object] = []
    if split.source and "source" in (stage.data, stage.companion):
        data.append(split.source.fingerprint)
    if stage.data == "train" or stage.companion == "test":
        data += [split.fingerprint, split.keep_best]
    return data

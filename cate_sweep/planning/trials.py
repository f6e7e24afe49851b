"""Trials, and the stage runs that they are made of."""

from dataclasses import dataclass
from typing import Any

from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import ComputeDtype
from cate_sweep.engine.sampling import steps_per_epoch
from cate_sweep.engine.stage import Stage
from cate_sweep.planning.config import Config
from cate_sweep.protocols.source import Source
from cate_sweep.protocols.split import Split
from cate_sweep.space import Task


def source_of(stage: Stage, split: Split) -> Source | None:
    """Returns the split's source as a stage reads it, or None if the stage reads none."""
    if not split.source or "source" not in (stage.data, stage.companion):
        return None
    return split.source.labelled if stage.data == "source" and stage.sees_labels else split.source


def shape_of(stage: Stage, split: Split) -> Shape:
    """Returns what a stage's model is told about a split's samples."""
    view, n_classes = split.view, len(split.classes) if stage.sees_labels else 0
    n_domains = len(split.domains) if stage.by_domain else 1
    return Shape(view.shape, n_classes, n_domains, None if view.bands else view.corpus.rate, view.channels)


@dataclass(frozen=True, eq=False, slots=True)
class StageRun:
    """One stage, trained on one split from one seed. All trials that need it share it, so it is trained once."""

    id: str
    stage: Stage
    split: Split
    seed: int
    compute_dtype: ComputeDtype
    parent: StageRun | None  # the stage run whose weights this one starts from
    is_last: bool  # whether its model is the one that is tested
    method_name: str

    @property
    def chain(self) -> list[StageRun]:
        """This stage run and its ancestors, in the order in which they train."""
        return [*self.parent.chain, self] if self.parent else [self]

    @property
    def labelled(self) -> bool:
        """Whether the model sees labels."""
        return self.stage.sees_labels

    @property
    def has_dependents(self) -> bool:
        """Whether other stage runs may start from its weights, as calibration does even from a tested model."""
        return not self.is_last or self.split.is_base

    @property
    def source(self) -> Source | None:
        """The source as this stage reads it, with or without labels, or None if it reads none."""
        return source_of(self.stage, self.split)

    @property
    def domains(self) -> tuple[int, ...]:
        """The number of training samples in each group from which batches are drawn."""
        if self.stage.data == "source":
            return (len(self.source or ()),)
        return self.split.domains if self.stage.by_domain else self.split.sizes[:1]

    @property
    def shape(self) -> Shape:
        """The sizes from which its model is built."""
        if self.split.calibration and self.parent:
            return self.parent.shape
        return shape_of(self.stage, self.split)

    @property
    def steps(self) -> int:
        """The number of training steps over all epochs."""
        return self.stage.epochs * steps_per_epoch(self.stage, self.domains)


@dataclass(frozen=True, eq=False, slots=True)
class Trial:
    """One config, trained and tested on one split from one seed. It becomes one row of results."""

    id: str
    task: Task
    config: Config
    last: StageRun
    split: Split  # `last.split` may test a whole fold, and its names may be those of another task with the same data

    @property
    def coordinates(self) -> dict[str, Any]:
        """The columns that tell the trials of one config apart, in both `plan.parquet` and `trials.parquet`."""
        place = {"subject": self.split.subject, "session": self.split.session, "fold": self.split.fold}
        return {"task": self.task.title, **place, "seed": self.last.seed}

    def target_access(self, adapts_to_test: bool = False) -> str:
        """Returns what the model sees of the tested subject, such as "labelled-train+unlabelled-test" or "none".

        `adapts_to_test` says that it has turned out to adapt to the samples that it predicts.
        """
        split, chain, seen = self.split, self.last.chain, []
        on_target = [each for each in chain if each.stage.data == "train"]
        if split.trains_on_target and (split.validation_part or any(each.labelled for each in on_target)):
            seen.append("labelled-train")
        is_fitted_on_test = split.scaled_by_recording or split.view.corpus.is_aligned
        if adapts_to_test or is_fitted_on_test or any(each.stage.companion == "test" for each in chain):
            seen.append("unlabelled-test")
        if not seen and split.trains_on_target and (on_target or split.view.scaling != "none"):
            seen.append("unlabelled-train")
        return "+".join(seen) or "none"

"""What all protocols share."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cate_sweep.data.corpus import Corpus
from cate_sweep.errors import InputError, suggest
from cate_sweep.preprocessing.samples import SampleFormat, Scaling, starts
from cate_sweep.protocols.clips import Holdout, hold_out
from cate_sweep.protocols.split import Source, Split
from cate_sweep.schema import Schema
from cate_sweep.space import Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    task: Task
    subjects: Sequence[str] | None  # None is all
    sessions: Sequence[int] | None
    load: Callable[[str, Sequence[int] | None], Corpus]  # a dataset's sessions


class Protocol(Schema):
    """Fields are the protocol's parameters, which can be swept like a method's."""

    task_keys: ClassVar[tuple[str, ...]] = ()  # that its tasks may have, beside name, target and classes
    default_sessions: ClassVar[tuple[int, ...] | None] = None  # where a space names none; None is all
    pools_subjects: ClassVar[bool] = False  # one trial's test subject is in another's training data

    scaling: Scaling = "zscore"
    scaling_fit: Literal["train", "recording"] = "train"
    validation: float = Field(0.0, ge=0, le=0.5)
    epoch_selection: Literal["last", "validation"] = "last"

    @model_validator(mode="after")
    def _selection_has_data(self) -> Self:
        if self.epoch_selection == "validation" and not self.validation:
            raise ValueError(
                "the epoch cannot be chosen on no data: set 'validation' above 0, or epoch_selection: last"
            )
        return self

    def splits(self, request: Request) -> Iterator[Split]:
        raise NotImplementedError

    def _split(
        self,
        view: SampleFormat,
        classes: tuple[str, ...],
        testing: Holdout,
        validating: Holdout | None = None,
        source: Source | None = None,
    ) -> Split:
        """By default, validation takes the last clips of each class from the rows that testing kept."""
        corpus = view.corpus
        subject = str(corpus.subject[testing.held[0]])
        validating = validating or hold_out(corpus, testing.kept, self.validation)
        if len(np.unique(corpus.label[validating.kept])) < 2:
            raise InputError(
                f"{corpus.name}: the training data for subject {subject} holds fewer than two classes. "
                "Leave the subject out with 'subjects', or change the split."
            )
        by_recording = self.scaling_fit == "recording" and self.scaling != "none"
        parts = validating.kept, validating.held, testing.held
        keep_best = self.epoch_selection == "validation"
        return Split(view, subject, classes, *parts, by_recording, keep_best, source, testing.cut_in_recording)


def classes_of(task: Task, corpus: Corpus) -> tuple[str, ...]:
    known = corpus.classes
    if not known:
        raise InputError(f"{corpus.name} has no labels, so it can only be a source. Add a 'label' column or 'events'.")
    for name in task.classes or ():
        if name not in known:
            raise InputError(f"{corpus.name} has no class '{name}'. {suggest(name, known)}")
    classes = tuple(task.classes or known)
    if not 2 <= len(classes) <= 1000:
        raise InputError(f"{corpus.name}: a task needs 2 to 1,000 classes, not {len(classes)}. Check its labels.")
    return classes


def rows_by_subject(corpus: Corpus, classes: Sequence[str], sessions: Sequence[int] | None) -> dict[str, np.ndarray]:
    wanted = np.isin(corpus.label, classes)
    rows = np.flatnonzero(wanted if sessions is None else wanted & np.isin(corpus.session, sessions))
    return {str(corpus.subject[own[0]]): own for own in np.split(rows, starts(rows, corpus.subject)[1:]) if len(own)}


def tested_subjects(request: Request, corpus: Corpus, able: Sequence[str], need: str) -> list[str]:
    """The subjects asked for. `able` are those that have what the protocol needs, which `need` words."""
    known, ready = corpus.subjects, set(able)
    for subject in request.subjects or ():
        if subject not in known:
            raise InputError(f"{corpus.name} has no subject '{subject}'. {suggest(subject, known)}")
        if subject not in ready:
            raise InputError(f"{corpus.name}: subject {subject} lacks {need}. Leave it out of 'subjects'.")
    if not able:
        raise InputError(f"{corpus.name}: no subject has {need}. See what it holds with 'cate-sweep data check'.")
    if not request.subjects and (left_out := [subject for subject in known if subject not in ready]):
        log.warning("%s: left out for lack of %s: subjects %s.", corpus.name, need, ", ".join(left_out))
    return list(request.subjects or able)

"""What the protocols that test on unseen people share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator

from cate_sweep.data.corpus import Corpus
from cate_sweep.errors import InputError, Mismatch
from cate_sweep.protocols.parts import Block, Part
from cate_sweep.protocols.protocol import Protocol
from cate_sweep.protocols.request import Request
from cate_sweep.protocols.split import Split


class AcrossSubjects(Protocol):
    """A protocol that trains and validates on some subjects, and tests on others."""

    sentences = {"sample": "A sample was one {}."}
    caveats = {
        "clip_crop": {"own": "With clip_crop=own, a clip's padding shows its length, which can give its class away."}
    }
    not_searched = (*Protocol.not_searched, "validation_split", "sample")
    stratifies_subjects: ClassVar[bool] = True  # by their label, where each has one

    validation: float = Field(0.2, ge=0, le=0.5)
    epoch_selection: Literal["last", "validation"] = "validation"
    validation_split: Literal["subjects", "clips"] = "subjects"
    sample: Literal["window", "clip"] = "window"
    clip_windows: int = Field(250, ge=1, le=10_000)
    clip_crop: Literal["equal", "own"] = "equal"

    @model_validator(mode="before")
    @classmethod
    def _last_epoch_without_validation(cls, values: Any) -> Any:
        """Returns the values, in which `validation: 0` makes the last epoch the default."""
        if isinstance(values, dict) and values.get("validation") == 0:
            return {"epoch_selection": "last"} | values
        return values

    @property
    def fewest_clips(self) -> int:
        return 1

    @property
    def one_class_advice(self) -> str:
        return "Remove 'calibration_clips' and 'validation_split', which ask for such a split."

    def cohorts(self, request: Request) -> Iterator[Cohort]:
        """Yields one cohort with all sessions pooled, or one for each session that the search space lists.

        Raises an InputError if `sample: clip` is combined with raw EEG or with a source.
        """
        corpus = request.target()
        if self.sample == "clip" and not corpus.bands:
            raise InputError("'sample: clip' joins DE windows, and this method reads raw EEG. Use 'sample: window'.")
        if self.sample == "clip" and request.task.source and request.uses_source:
            raise InputError("a source's samples are windows, so 'sample: clip' cannot be used. Use 'sample: window'.")
        for sessions in [[session] for session in request.sessions] if request.sessions else [None]:
            own = request.rows_by_subject(corpus, sessions)
            requirement = f"these classes in session {sessions[0]}" if sessions else "these classes"
            yield Cohort(self, request, corpus, own, request.tested_among(corpus, own, self.fewest_clips, requirement))


class Cohort:
    """The subjects of a corpus, and the way to train on those that are not being tested.

    Where each subject has one label, leaving a patient out would leave fewer patients than usual to train on. A model
    would then lean towards the wrong class, and noise would score well below chance. So every split trains and
    validates on the same number of subjects of each class.
    """

    def __init__(
        self, protocol: AcrossSubjects, request: Request, corpus: Corpus, rows: dict[str, np.ndarray], tested: list[str]
    ) -> None:
        self._protocol, self._request, self.corpus = protocol, request, corpus
        self.blocks = [Block(corpus, own) for own in rows.values()]
        places = {subject: place for place, subject in enumerate(rows)}
        self.tested = [places[subject] for subject in tested]  # These are indices into `blocks`.
        n_labels = {len(block.label_counts) for block in self.blocks}
        self.has_one_label_each = protocol.stratifies_subjects and n_labels == {1}
        # Subjects are stratified by their label where each has one, and otherwise form one stratum.
        labels = [min(block.label_counts)[0] if self.has_one_label_each else "" for block in self.blocks]
        self._labels = list(dict.fromkeys(labels))
        self.stratum = np.array([self._labels.index(label) for label in labels])
        self._members = [np.flatnonzero(self.stratum == each) for each in range(len(self._labels))]
        self._by_subjects = bool(protocol.validation) and protocol.validation_split == "subjects"
        if self.has_one_label_each:
            request.note(
                f"{corpus.name}: each subject has one label. So that every model trains on the same number of each "
                "class, some subjects are left out of some training sets."
            )

    def split(self, held: Sequence[int], most_held: Sequence[int], test: Part, fold: int | None = None) -> Split:
        """Returns the split that tests on `test`, and trains on the subjects that are not `held`.

        `most_held` is the largest number of subjects that any split holds out of each stratum. `held` are indices into
        `blocks`. Raises an InputError if too few subjects remain.
        """
        protocol, request = self._protocol, self._request
        train, validation = self._others(held, most_held)
        if protocol.validation and not self._by_subjects:
            kept, last, cuts = zip(*(self._by_clips[place] for place in train), strict=True)
            split = protocol.assemble(request, Part(kept), Part(last), test, fold, any(cuts))
        else:
            parts = [Part(map(self.blocks.__getitem__, places)) for places in (train, validation)]
            split = protocol.assemble(request, parts[0], parts[1], test, fold, is_cut=False)
        if protocol.sample == "window":
            return split
        # A film lasts as long for every subject, so a clip's own length would give its class away.
        shortest = min(min(block.clip_lengths) for block in split.train_part)
        length = min(protocol.clip_windows, shortest) if protocol.clip_crop == "equal" else protocol.clip_windows
        return replace(split, view=replace(split.view, clip_windows=protocol.clip_windows, kept_windows=length))

    def _others(self, held: Sequence[int], most_held: Sequence[int]) -> tuple[list[int], list[int]]:
        """Returns the indices of the training subjects and of the validation subjects, none of which is `held`.

        The subjects that follow the held-out ones validate, so that all take turns. Raises an InputError if too few
        remain.
        """
        ranks = [np.flatnonzero(np.isin(members, held)) for members in self._members]
        last_rank = max(own[-1] for own in ranks if len(own))
        train, validation = [], []
        for label, members, own, most in zip(self._labels, self._members, ranks, most_held, strict=True):
            others = np.roll(members, -1 - (own[-1] if len(own) else last_rank))
            others = others[~np.isin(others, held)]
            if self.has_one_label_each:
                others = others[: len(members) - most]
            if len(others) < (2 if self._by_subjects else 1):
                raise self.too_few(len(members), label)
            n_validating = max(1, round(len(others) * self._protocol.validation)) if self._by_subjects else 0
            validation += others[:n_validating].tolist()
            train += others[n_validating:].tolist()
        return sorted(train), sorted(validation)

    def too_few(self, count: int, label: str = "") -> Mismatch:
        """Returns the error for a corpus that has only `count` subjects, or only that many with this label."""
        subjects = f"subjects of class '{label}'" if label else "subjects"
        uses = "train, validate and test" if self._by_subjects else "train and test"
        advice = (
            "Add subjects, or raise 'folds'." if getattr(self._protocol, "folds", count) < count else "Add subjects."
        )
        return Mismatch(f"{self.corpus.name} has too few {subjects} ({count}) to {uses} on different ones. {advice}")

    @cached_property
    def _by_clips(self) -> list[tuple[Block, Block, bool]]:
        """Each subject's training clips, its validation clips, and whether a recording was cut between them."""
        protocol, corpus = self._protocol, self.corpus
        data = (protocol.subject_data(corpus, block.rows) for block in self.blocks)
        holdouts = (protocol.hold_out_validation(self._request, own) for own in data)
        return [(Block(corpus, kept), Block(corpus, held), is_cut) for kept, held, is_cut in holdouts]

"""One trial's data, as rows of a corpus. The arrays of samples are made only where a model is trained."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cate_sweep.hashing import digest
from cate_sweep.preprocessing.samples import SampleFormat, Samples, Scaler
from cate_sweep.protocols.labels import class_indices, shuffled
from cate_sweep.protocols.parts import Part, describe_format
from cate_sweep.protocols.source import Source


class Calibration(NamedTuple):
    """How a model that was trained on other subjects is fine-tuned on the tested one."""

    base: Split  # This split trains the model and fits the scaling.
    epochs: int
    lr: float | None  # None uses the learning rate of the method's last stage.


@dataclass(frozen=True, eq=False)
class Split:
    """The rows that one trial trains on, validates on and is tested on, and how they become samples."""

    view: SampleFormat
    classes: tuple[str, ...]
    train_part: Part
    validation_part: Part
    test_part: Part
    scaled_by_recording: bool = False  # Each subject's session is scaled on its own rows, not on the training rows.
    keep_best: bool = False  # The reported epoch is the best one on the validation data, not the last.
    select_by: str = "accuracy"  # This metric scores epochs and configs on the validation data.
    shuffled_labels: bool = False  # The training and validation labels are permuted, to measure the chance level.
    cut_in_recording: bool = False  # A recording, or a stretch of one class, was split between two parts.
    fold: int | None = None  # Folds count from 1.
    source: Source | None = None
    shared: Split | None = None  # This is the whole fold's split, whose one model is scored on each tested subject.
    calibration: Calibration | None = None  # It is set where the training rows fine-tune another split's model.
    is_base: bool = False  # Other splits may fine-tune this one's model, so its weights are kept.

    @property
    def train(self) -> np.ndarray:
        return self.train_part.rows

    @property
    def validation(self) -> np.ndarray:
        return self.validation_part.rows

    @property
    def test(self) -> np.ndarray:
        return self.test_part.rows

    @property
    def parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The training, validation and test rows."""
        return self.train, self.validation, self.test

    @property
    def trained(self) -> Split:
        """The split on which the method's own stages train: this one, the whole fold's, or a calibration's base."""
        return self.calibration.base if self.calibration else self.shared or self

    @property
    def subject(self) -> str:
        """The tested subject. The split of a whole fold has several, and this is the first."""
        return self.test_part[0].subject

    @cached_property
    def session(self) -> Any:
        """The one session that all the rows come from, or None if they span several."""
        if self.trained is not self:
            return self.trained.session
        first, *others = frozenset().union(*(part.sessions() for part in self._parts))
        return None if others else first

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of training, validation and test samples."""
        if self.shared:
            return *self.shared.sizes[:2], sum(self.test_part.sample_counts(self.view))
        return tuple(sum(part.sample_counts(self.view)) for part in self._parts)

    @cached_property
    def domains(self) -> tuple[int, ...]:
        """The number of training samples of each subject."""
        return self.shared.domains if self.shared else tuple(self.train_part.sample_counts(self.view))

    @cached_property
    def trains_on_target(self) -> bool:
        """Whether the training data holds labelled rows of the tested subject."""
        subject = self.subject
        return any(block.subject == subject for block in self.train_part)

    @property
    def cuts_a_clip(self) -> bool:
        """Whether a test clip has other windows in the training data, as where a class has only one clip."""
        if not self.cut_in_recording:
            return False
        corpus = self.view.corpus
        trained, tested = (set(zip(corpus.recording[rows], corpus.clip[rows], strict=True)) for rows in self.parts[::2])
        return not trained.isdisjoint(tested)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything in the split that can change a result."""
        if self.shared:
            return digest(self.shared.fingerprint, self.test_part[0].labelled_hash)
        options = {
            "scaled_by_recording": self.scaled_by_recording,
            "shuffled_labels": self.shuffled_labels,
            "select_by": self.select_by if self.select_by != "accuracy" else None,
            "cut_in_recording": self.cut_in_recording,
            "base": self.calibration.base.fingerprint if self.calibration else None,
        }
        rows = ["".join([block.labelled_hash for block in part]) for part in self._parts]
        # Options that are off are omitted, so that adding an option changes no existing id.
        chosen = {name: value for name, value in options.items() if value}
        return digest(describe_format(self.view), rows, self.classes, chosen)

    def by_subject(self) -> list[Split]:
        """Returns a split for each tested subject. They all share the one model that is trained on this split."""
        return [replace(self, test_part=Part([block]), shared=self) for block in self.test_part]

    def place_in_fold(self) -> tuple[int, slice]:
        """Returns this subject's index among its model's tested subjects, and its slice of their test samples."""
        tested = (self.shared or self).test_part
        place, counts = tested.index(self.test_part[0]), tested.sample_counts(self.view)
        return place, slice(sum(counts[:place]), sum(counts[: place + 1]))

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """Returns the true class of each sample in these rows, as its place in `classes`."""
        return class_indices(self.view, rows, self.classes)

    def training_labels(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the training and the validation labels that a model is given, which may be shuffled."""
        train, validation = self.train, self.validation
        if not self.shuffled_labels:
            return self.labels(train), self.labels(validation)
        # Subjects often share an order of clips. With one permutation for all, its luck would never average out.
        rng = np.random.default_rng([seed, int(self.fingerprint, 16)])
        return shuffled(self.view, train, self.classes, rng), shuffled(self.view, validation, self.classes, rng)

    def scaler(self) -> Scaler | None:
        """Returns the scaling fitted on the training rows, or None where each recording is scaled on its own."""
        if self.calibration:
            return self.calibration.base.scaler()
        return None if self.scaled_by_recording else self.view.fit(self.train)

    def samples(self) -> list[Samples]:
        """Returns the scaled training, validation and test samples."""
        return self.view.scaled(self.parts, self.scaler())

    @property
    def _parts(self) -> tuple[Part, Part, Part]:
        return self.train_part, self.validation_part, self.test_part

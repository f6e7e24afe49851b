"""The base class of every protocol: the parameters that they share, and the checks that every split passes."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cate_sweep.data.corpus import Corpus
from cate_sweep.data.sessions import Session
from cate_sweep.errors import InputError, Mismatch
from cate_sweep.preprocessing.samples import SampleFormat, Scaling
from cate_sweep.protocols.copies import SourceCheck, refuse_copies
from cate_sweep.protocols.holdout import Holdout, SubjectData, without_overlap
from cate_sweep.protocols.parts import Part
from cate_sweep.protocols.request import Request, named
from cate_sweep.protocols.source import Source, in_common
from cate_sweep.protocols.split import Split
from cate_sweep.schema import Schema
from cate_sweep.space import Task

TEST_SHARE = 1 / 3  # A protocol that tests on the last clips of each class takes this share of them.
_UNEQUAL = 1.1  # Classes are imbalanced if the largest has more than this many times the windows of the smallest.


class Protocol(Schema):
    """A way to split a corpus. Its fields are parameters, which can be swept like a method's.

    A subclass defines `description` and `splits`. The first line of its docstring describes it in `cate-sweep methods`.

    Example:
        class OddClips(Protocol):
            '''Test on the odd clips of each subject.'''

            description = "Each model was trained on one subject's even clips and tested on the odd ones."

            def splits(self, request):
                corpus = request.target()
                own = request.rows_by_subject(corpus)
                for subject in request.tested(corpus, own):
                    rows = own[subject]
                    is_odd = corpus.clip[rows] % 2 == 1
                    yield self.split_subject(request, corpus, Holdout(rows[~is_odd], rows[is_odd]))
    """

    # For the report: a sentence on the design, then one for each parameter. The latter has {} for the value, or is
    # a clause for each value. Caveats are shown under the tables of studies that use such a value.
    description: ClassVar[str] = ""
    sentences: ClassVar[Mapping[str, str | Mapping[object, str]]] = {}
    caveats: ClassVar[Mapping[str, Mapping[object, str]]] = {}

    task_keys: ClassVar[tuple[str, ...]] = ()  # Tasks may have these keys, beside name, source, target and classes.
    default_sessions: ClassVar[tuple[int, ...] | None] = None  # None means all sessions.
    # These change what a validation score means, or which rows are tested, so a search cannot compare their values.
    not_searched: ClassVar[tuple[str, ...]] = ("validation", "select_by", "shuffled_labels", "allow_cut_in_recording")

    scaling: Scaling = "zscore"
    scaling_fit: Literal["train", "recording"] = "train"
    validation: float = Field(0.0, ge=0, le=0.5)
    epoch_selection: Literal["last", "validation"] = "last"
    select_by: Literal[
        "auto", "accuracy", "balanced_accuracy", "precision", "f1", "auroc", "auprc", "average_precision", "kappa"
    ] = "auto"
    pretrain_windows: int | None = Field(None, ge=2)
    allow_cut_in_recording: bool = False
    shuffled_labels: bool = False

    @model_validator(mode="after")
    def _selection_has_data(self) -> Self:
        if self.epoch_selection == "validation" and not self.validation:
            raise ValueError(
                "choosing the epoch needs validation data: set 'validation' above 0, or epoch_selection: last"
            )
        return self

    def splits(self, request: Request) -> Iterator[Split]:
        """Yields a split for each row of results, made with `split_subject` or `assemble`."""
        raise NotImplementedError(f"{type(self).__name__} must define splits(request)")

    @property
    def fewest_clips(self) -> int:
        """The number of clips of each class that a subject needs to be tested: one for each side of its split."""
        return 3 if self.validation else 2

    @property
    def one_class_advice(self) -> str:
        """What to do about a subject whose data must be split, but has only one class."""
        return "If other subjects have both, list only those under 'subjects'."

    @classmethod
    def foreign_keys(cls, task: Task) -> list[str]:
        """Returns the keys of a task that only another protocol takes."""
        own = "name", "source", "target", "classes", *cls.task_keys
        return [key for key in task.model_dump(exclude_none=True) if key not in own]

    def search_scope(self, split: Split) -> Hashable:
        """Returns a key that is equal for the splits that share one hyperparameter search. By default it is the fold.

        Splits may share a search only if none of them trains or validates on another's test data.
        """
        return split.fold

    def split_subject(self, request: Request, corpus: Corpus, testing: Holdout, fold: int | None = None) -> Split:
        """Returns the split of one subject that tests on `testing.held` and trains on the rest.

        Validation takes the last clips of each class from the rest. Clips that share samples with a test or a
        validation clip leave the training set. Raises an InputError if the test data has only one class, or if a check
        of `assemble` fails.
        """
        kept = self.apart(request, corpus, testing.kept, testing.held)
        validating = Holdout(kept, kept[:0])
        if self.validation and len(kept):
            # The units are those of the whole recordings, since taking out the test clips joins stretches of time.
            held_from, kept_from = corpus.recording[testing.held], corpus.recording[kept]
            neighbours = testing.held[np.isin(held_from, kept_from)]
            data = self.subject_data(corpus, np.union1d(testing.kept, neighbours))
            validating = self.hold_out_validation(request, data.only(kept))
        train, validation, test = (Part.of(corpus, rows) for rows in (validating.kept, validating.held, testing.held))
        if not test.has_several_classes():
            raise Mismatch(
                f"{corpus.name}: the test data of subject {test[0].subject} holds only class "
                f"'{corpus.label[testing.held[0]]}', so a model that always named it would score 100%. "
                "Test on more sessions or clips."
            )
        request.require_classes(corpus, test.sessions())
        is_cut = testing.cut_in_recording or validating.cut_in_recording
        return self.assemble(request, train, validation, test, fold, is_cut)

    def assemble(
        self, request: Request, train: Part, validation: Part, test: Part, fold: int | None, is_cut: bool
    ) -> Split:
        """Checks the three parts, and returns them as a split with this protocol's settings and the task's source.

        Raises an InputError if the training data has fewer than two classes, if its sessions lack a class of the task,
        or if the same EEG is in two parts. Rows that `reject` excludes are removed from the training part.
        """
        corpus = test[0].corpus
        if not train.has_several_classes():
            raise Mismatch(
                f"{corpus.name}: the training data for subject {test[0].subject} holds fewer than two classes. "
                "List only the other subjects under 'subjects'."
            )
        request.require_classes(corpus, train.sessions())
        refuse_copies(corpus, train, validation, test)
        classes = request.classes(corpus)
        view, source = SampleFormat(corpus, corpus.channels, corpus.bands, self.scaling), None
        if request.task.source and request.uses_source:
            view, source = self._with_source(request, view, test)
        return Split(
            view,
            classes,
            train.accepted(),
            validation,
            test,
            scaled_by_recording=self.scaling_fit == "recording" and self.scaling != "none",
            keep_best=self.epoch_selection == "validation",
            select_by=self._selection_metric(validation, classes),
            shuffled_labels=self.shuffled_labels,
            cut_in_recording=is_cut,
            fold=fold,
            source=source,
        )

    def subject_data(self, corpus: Corpus, rows: np.ndarray) -> SubjectData:
        """Returns one subject's rows, ready to be split by whole clips, stretches or recordings.

        Raises an InputError if they have only one class, or if their clips are unknown.
        """
        if len(labels := np.unique(corpus.label[rows])) == 1:
            sessions = named("session", np.unique(corpus.session[rows]))
            raise Mismatch(
                f"{corpus.name}: subject {corpus.subject[rows[0]]} has only class '{labels[0]}' in {sessions}, and a "
                f"split within a subject needs two. {self.one_class_advice}"
            )
        return SubjectData.of(corpus, rows, self.allow_cut_in_recording)

    def hold_out_validation(self, request: Request, data: SubjectData) -> Holdout:
        """Holds out the last clips of each class of one subject for validation, and drops clips that overlap them."""
        holdout = data.hold_out(self.validation, to_validate=True)
        return holdout._replace(kept=self.apart(request, data.corpus, holdout.kept, holdout.held))

    def apart(self, request: Request, corpus: Corpus, rows: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Returns `rows` without the clips that overlap the held-out ones, and notes that some were left out."""
        kept = without_overlap(corpus, rows, held)
        if len(kept) < len(rows):
            request.note(f"{corpus.name}: clips that share samples with a test or validation clip are not trained on.")
        return kept

    def source_sessions(self, test: Part) -> Sequence[Session] | None:
        """Returns the sessions of the source that go with this test data, or None for all."""
        return None

    def _with_source(self, request: Request, view: SampleFormat, test: Part) -> tuple[SampleFormat, Source]:
        """Returns the target's sample format, narrowed to the channels and bands that the source has, and the source.

        Raises an InputError if the source holds a copy of the test data.
        """
        sessions = self.source_sessions(test)
        key = view.corpus, sessions
        if key not in request.cache:
            source = self._load_source(request, view, sessions)
            narrowed = replace(view, channels=source.view.channels, bands=source.view.bands)
            request.cache[key] = narrowed, source, SourceCheck(narrowed, source)
        narrowed, source, check = request.cache[key]
        check(test)
        return narrowed, source

    def _load_source(self, request: Request, view: SampleFormat, sessions: Sequence[Session] | None) -> Source:
        """Loads these sessions of the source, and notes any channels or bands of the target that it lacks.

        If it has any of the classes that the task lists, only those are kept. Raises an InputError if it does not fit
        the target, or has fewer than two windows.
        """
        task, target = request.task, view.corpus
        corpus = request.load(str(task.source), sessions)
        channels, bands = in_common(corpus, target)
        for noun, kept, every in ("channel", channels, target.channels), ("band", bands, target.bands):
            if len(kept) < len(every):
                request.note(
                    f"{target.name}: configs that read the source use only {len(kept)} of its {len(every)} {noun}s, "
                    f"those that {corpus.name} has too ({named(noun, kept)}). Other configs use them all."
                )
        rows = np.flatnonzero(corpus.in_sessions(sessions or corpus.sessions))
        if task.classes and set(task.classes) & set(corpus.classes):
            rows = rows[np.isin(corpus.label[rows], task.classes)]
        rows = corpus.accepted(rows)
        if len(rows) < 2:
            raise InputError(f"{corpus.name} has too few windows to pre-train on. Choose another source.")
        source_view = SampleFormat(corpus, channels, bands, self.scaling)
        return Source(source_view, rows, request.classes(target), self.pretrain_windows, self.shuffled_labels)

    def _selection_metric(self, validation: Part, classes: Sequence[str]) -> str:
        """Returns the metric that scores the validation data, or accuracy if there is none.

        `auto` becomes balanced accuracy for imbalanced classes, and otherwise accuracy. Raises an InputError if the
        chosen metric cannot be computed for these classes.
        """
        if not validation:
            return "accuracy"
        counts = validation.label_counts()
        if self.select_by == "auto":
            return "balanced_accuracy" if max(counts.values()) > _UNEQUAL * min(counts.values()) else "accuracy"
        if self.select_by == "average_precision" and len(classes) > 2:
            raise InputError(f"select_by: average_precision needs two classes, not {len(classes)}. Use auprc.")
        if self.select_by in ("auroc", "auprc", "average_precision") and len(counts) < len(classes):
            missing = next(name for name in classes if name not in counts)
            raise InputError(
                f"select_by: {self.select_by} needs every class in the validation data, which lacks '{missing}'. "
                "Use select_by: balanced_accuracy."
            )
        return self.select_by

"""Testing on each subject in turn, optionally after fine-tuning on a few of that subject's clips."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np
from pydantic import Field

from cate_sweep.data.corpus import Corpus
from cate_sweep.errors import InputError
from cate_sweep.preprocessing.samples import starts
from cate_sweep.protocols.across_subjects import AcrossSubjects, Cohort
from cate_sweep.protocols.copies import refuse_copies
from cate_sweep.protocols.parts import Part
from cate_sweep.protocols.protocol import TEST_SHARE
from cate_sweep.protocols.request import Request
from cate_sweep.protocols.split import Calibration, Split


class LeaveOneSubjectOut(AcrossSubjects):
    """Test on each subject in turn, after training and validating on the others."""

    description = "Each subject in turn was held out for testing, and the model was trained on the others."
    sentences = {
        "calibration_clips": "The model was then fine-tuned on that subject's first {} clips of each class, and tested"
        " on the last third of each class's clips.",
        **AcrossSubjects.sentences,
    }
    not_searched = (*AcrossSubjects.not_searched, "calibration_clips", "calibration_epochs", "calibration_lr")

    calibration_clips: int | None = Field(None, ge=0)
    calibration_epochs: int = Field(20, ge=1, le=100_000)
    calibration_lr: float | None = Field(None, gt=0)  # None uses the learning rate of the method's last stage.

    @property
    def fewest_clips(self) -> int:
        """The number of clips of each class that a subject needs: with calibration, those plus the tested third."""
        if self.calibration_clips is None:
            return 1
        return max(2, math.ceil(round(self.calibration_clips / (1 - TEST_SHARE), 9)))

    def splits(self, request: Request) -> Iterator[Split]:
        for cohort in self.cohorts(request):
            one_of_each = [1] * (cohort.stratum.max() + 1)
            for place in cohort.tested:
                if self.calibration_clips is None:
                    yield cohort.split([place], one_of_each, Part([cohort.blocks[place]]))
                else:
                    yield self._calibrated(request, cohort, place, self.calibration_clips)

    def search_scope(self, split: Split) -> Hashable:
        """Returns the subject. Each has its own search, since every other subject's split trains or validates on it."""
        return split.subject

    def _calibrated(self, request: Request, cohort: Cohort, place: int, n_clips: int) -> Split:
        """Returns the split that fine-tunes on a subject's first `n_clips` of each class, and tests on its last third.

        It starts from a base split that trains on the other subjects and is the same for every `n_clips`. With 0 clips,
        it returns that base split.
        """
        corpus = cohort.corpus
        testing = self.subject_data(corpus, cohort.blocks[place].rows).hold_out(TEST_SHARE)
        test = Part.of(corpus, testing.held)
        base = replace(cohort.split([place], [1], test), is_base=True)
        if not n_clips:
            return base
        available = self.apart(request, corpus, testing.kept, testing.held)
        train = Part.of(corpus, _first_clips(corpus, available, testing.held, n_clips))
        refuse_copies(corpus, train, Part(), test)
        return replace(
            base,
            train_part=train.accepted(),
            validation_part=Part(),
            keep_best=False,
            cut_in_recording=base.cut_in_recording or testing.cut_in_recording,
            calibration=Calibration(base, self.calibration_epochs, self.calibration_lr),
            is_base=False,
        )


def _first_clips(corpus: Corpus, rows: np.ndarray, test: np.ndarray, n_clips: int) -> np.ndarray:
    """Returns the rows of the first `n_clips` clips of each class that the test rows have.

    Raises an InputError if a class has fewer.
    """
    clips = starts(rows, corpus.recording, corpus.clip)
    is_taken = np.zeros(len(clips), bool)
    for label in np.unique(corpus.label[test]):
        own = np.flatnonzero(corpus.label[rows[clips]] == label)
        if len(own) < n_clips:
            raise InputError(
                f"{corpus.name}: calibration_clips is {n_clips}, but subject {corpus.subject[test[0]]} has only "
                f"{len(own)} of class '{label}' beside its test clips. "
                "Lower calibration_clips, or list only the other subjects under 'subjects'."
            )
        is_taken[own[:n_clips]] = True
    return rows[np.repeat(is_taken, np.diff(clips, append=len(rows)))]

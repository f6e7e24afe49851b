"""Train and validate on other people; the tested subject touches neither."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from cate_sweep.data.corpus import Corpus
from cate_sweep.errors import InputError
from cate_sweep.preprocessing.samples import SampleFormat, starts
from cate_sweep.protocols.clips import Holdout, hold_out
from cate_sweep.protocols.protocol import Protocol, Request, classes_of, rows_by_subject, tested_subjects
from cate_sweep.protocols.split import Split


class LeaveOneSubjectOut(Protocol):
    pools_subjects = True

    validation: float = Field(0.2, ge=0, le=0.5)
    epoch_selection: Literal["last", "validation"] = "validation"
    validation_split: Literal["subjects", "clips"] = "subjects"
    sample: Literal["window", "clip"] = "window"
    clip_windows: int = Field(250, ge=1, le=10_000)
    clip_crop: Literal["equal", "own"] = "equal"

    def splits(self, request: Request) -> Iterator[Split]:
        corpus = request.load(request.task.target, request.sessions)
        classes = classes_of(request.task, corpus)
        if self.sample == "clip" and not corpus.bands:
            raise InputError("'sample: clip' joins DE windows, and this method reads raw EEG. Use 'sample: window'.")
        for sessions in [[session] for session in request.sessions] if request.sessions else [None]:
            own = rows_by_subject(corpus, classes, sessions)
            if len(own) < (least := 3 if self.validation and self.validation_split == "subjects" else 2):
                raise InputError(
                    f"leave-one-subject-out needs {least} subjects, and {corpus.name} has {len(own)}. "
                    "Add subjects, or use another protocol."
                )
            order = list(own)
            need = "these classes" + (f" in session {sessions[0]}" if sessions else "")
            for subject in tested_subjects(request, corpus, order, need):
                place = order.index(subject)
                validating = self._divide(corpus, [own[other] for other in order[place + 1 :] + order[:place]])
                view = self._view(corpus, validating.kept)
                yield self._split(view, classes, Holdout(validating.kept, own[subject]), validating)

    def _view(self, corpus: Corpus, train: np.ndarray) -> SampleFormat:
        """A film lasts as long for every subject, so a clip's own length would give its class away."""
        view = SampleFormat(corpus, corpus.channels, corpus.bands, self.scaling)
        if self.sample == "window":
            return view
        lengths = np.diff(starts(train, corpus.subject, corpus.session, corpus.clip), append=len(train))
        kept = min(self.clip_windows, int(lengths.min())) if self.clip_crop == "equal" else self.clip_windows
        return replace(view, clip_windows=self.clip_windows, kept_windows=kept)

    def _divide(self, corpus: Corpus, others: list[np.ndarray]) -> Holdout:
        """The subjects that follow the tested one validate, so each takes that part equally often."""
        if self.validation and self.validation_split == "subjects":
            count = min(max(1, round(len(others) * self.validation)), len(others) - 1)
            return Holdout(np.sort(np.concatenate(others[count:])), np.sort(np.concatenate(others[:count])))
        kept, held, _ = zip(*(hold_out(corpus, rows, self.validation) for rows in others), strict=True)
        return Holdout(np.sort(np.concatenate(kept)), np.sort(np.concatenate(held)))

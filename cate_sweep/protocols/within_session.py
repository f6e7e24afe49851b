"""K-fold cross-validation within each session of each subject."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from cate_sweep.preprocessing.samples import starts
from cate_sweep.protocols.protocol import Protocol
from cate_sweep.protocols.request import Request, named
from cate_sweep.protocols.split import Split


class WithinSession(Protocol):
    """Stratified folds of whole clips, within each subject's session."""

    description = "Each session of each subject was cross-validated on its own, in stratified folds of whole clips."
    sentences = {
        "folds": "There were up to {} folds.",
        "shuffle": {False: "each fold was a block of time", True: "clips were dealt to the folds at random"},
    }
    not_searched = (*Protocol.not_searched, "folds", "shuffle")

    folds: int = Field(5, ge=2, le=1000)
    shuffle: bool = False

    def splits(self, request: Request) -> Iterator[Split]:
        corpus = request.target()
        own = request.rows_by_subject(corpus)
        with_fewer_folds: dict[str, int] = {}
        for subject in request.tested_among(corpus, own, self.fewest_clips):
            for rows in np.split(own[subject], starts(own[subject], corpus.session)[1:]):
                folds = self.subject_data(corpus, rows).folds(self.folds, self.shuffle)
                if len(folds) < self.folds:
                    with_fewer_folds[subject] = min(len(folds), with_fewer_folds.get(subject, self.folds))
                for number, testing in enumerate(folds, start=1):
                    yield self.split_subject(request, corpus, testing, number)
        if with_fewer_folds:
            request.note(
                f"{corpus.name}: there are as few as {min(with_fewer_folds.values())} folds, not {self.folds}, for "
                f"{named('subject', with_fewer_folds)}. A fold needs a clip, stretch or recording of each class."
            )

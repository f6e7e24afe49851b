"""K-fold cross-validation over subjects."""

from collections.abc import Hashable, Iterator

import numpy as np
from pydantic import Field

from cate_sweep.protocols.across_subjects import AcrossSubjects
from cate_sweep.protocols.folds import count_table, stratified_folds
from cate_sweep.protocols.parts import Part
from cate_sweep.protocols.request import Request
from cate_sweep.protocols.split import Split


class CrossSubject(AcrossSubjects):
    """Folds of subjects. One model is trained for each fold, and scored on each of its subjects."""

    description = (
        "The subjects were divided into folds, stratified by class where each subject had one label. Each fold in turn"
        " was held out for testing, and one model was trained on the others."
    )
    sentences = {"folds": "There were up to {} folds.", **AcrossSubjects.sentences}
    not_searched = (*AcrossSubjects.not_searched, "folds")

    folds: int = Field(5, ge=2, le=1000)

    def splits(self, request: Request) -> Iterator[Split]:
        for cohort in self.cohorts(request):
            n_folds = max(2, min(self.folds, int(np.bincount(cohort.stratum).min())))
            if n_folds < self.folds:
                request.note(f"{cohort.corpus.name}: it has subjects for only {n_folds} folds, not {self.folds}.")
            folds = stratified_folds(cohort.stratum, n_folds)
            most_held = count_table(folds, cohort.stratum).max(axis=0).tolist()
            wanted = {cohort.blocks[place].subject for place in cohort.tested}
            for fold in np.unique(folds[cohort.tested]).tolist():
                held = np.flatnonzero(folds == fold).tolist()
                whole = cohort.split(held, most_held, Part(cohort.blocks[place] for place in held), fold + 1)
                yield from (split for split in whole.by_subject() if split.subject in wanted)

    def search_scope(self, split: Split) -> Hashable:
        """Each group of tested subjects has its own search. A fold's subjects differ by session if some lack one."""
        return tuple(block.subject for block in split.trained.test_part)

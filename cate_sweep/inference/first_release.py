"""The splits that version 0.1.0 made, which `export` needs to rebuild the trials of that version's sweeps."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.preprocessing.samples import starts
from cate_sweep.protocols.cross_corpus import CrossCorpus
from cate_sweep.protocols.cross_session import CrossSession
from cate_sweep.protocols.holdout import SubjectData
from cate_sweep.protocols.leave_one_subject_out import LeaveOneSubjectOut
from cate_sweep.protocols.protocol import Protocol
from cate_sweep.protocols.request import Request
from cate_sweep.protocols.split import Split


class _FirstRelease(Protocol):
    """Splits by single clips, always narrows the target to its source, and keeps the means of raw windows."""

    def splits(self, request: Request) -> Iterator[Split]:
        sources = {}
        for split in super().splits(replace(request, uses_source=True, note=lambda _: None)):
            if (source := split.source) and source not in sources:
                sources[source] = replace(source, view=replace(source.view, keeps_means=True))
            view = replace(split.view, keeps_means=True)
            yield replace(split, view=view, source=source and sources[source], select_by="accuracy")

    def subject_data(self, corpus: Corpus, rows: np.ndarray) -> SubjectData:
        clips = np.searchsorted(starts(rows, corpus.session, corpus.clip), np.arange(len(rows)), side="right")
        return SubjectData(corpus, rows, clips, allow_cut=True)


class _CrossCorpus(_FirstRelease, CrossCorpus):
    """`cross-corpus` in version 0.1.0."""


class _CrossSession(_FirstRelease, CrossSession):
    """`cross-session` in version 0.1.0."""


class _LeaveOneSubjectOut(_FirstRelease, LeaveOneSubjectOut):
    """`leave-one-subject-out` in version 0.1.0."""

    stratifies_subjects = False


_PROTOCOLS: dict[type[Protocol], type[Protocol]] = {
    CrossCorpus: _CrossCorpus,
    CrossSession: _CrossSession,
    LeaveOneSubjectOut: _LeaveOneSubjectOut,
}


def as_first_released(protocol: Protocol) -> Protocol:
    """Returns a protocol with the same parameters that splits as version 0.1.0 did."""
    return _PROTOCOLS[type(protocol)](**protocol.model_dump())

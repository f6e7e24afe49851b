"""A toy protocol: all that one takes, beside its line in the registry."""

from cate_sweep.protocols import Protocol
from cate_sweep.protocols.holdout import Holdout


class OddPairs(Protocol):
    """Test on every other group of clips."""

    description = "Each model was tested on every other group of one subject's clips."
    sentences = {"group": "A group had {} clips."}  # noqa: RUF012

    group: int = 2

    def splits(self, request):
        corpus = request.target()
        own = request.rows_by_subject(corpus)
        for subject in request.tested(corpus, own):
            rows = own[subject]
            is_tested = (corpus.clip[rows] - 1) // self.group % 2 == 1
            yield self.split_subject(request, corpus, Holdout(rows[~is_tested], rows[is_tested]))

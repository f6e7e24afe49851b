"""Pre-training on one corpus, then fine-tuning and testing within each subject of another."""

from collections.abc import Iterator, Sequence
from typing import Literal

from cate_sweep.data.sessions import Session
from cate_sweep.errors import Mismatch
from cate_sweep.protocols.parts import Part
from cate_sweep.protocols.protocol import TEST_SHARE, Protocol
from cate_sweep.protocols.request import Request
from cate_sweep.protocols.split import Split


class CrossCorpus(Protocol):
    """Pre-train on a source, then test on the last third of each target subject's clips."""

    description = (
        "Each model was trained and tested on one subject of the target corpus; methods that pre-train did so on the"
        " same session of the source corpus."
    )
    sentences = {
        "split": {
            "last": "the last third of each class's clips (rounded up) was the test set",
            "first": "the last clips in time, about a third of all and whatever their class, were the test set",
        }
    }
    default_sessions = (1,)
    not_searched = (*Protocol.not_searched, "split")

    split: Literal["last", "first"] = "last"

    def splits(self, request: Request) -> Iterator[Split]:
        if request.task.source is None:
            raise Mismatch(
                "cross-corpus, the default protocol, pre-trains on one dataset and tests on another. "
                "Add a second dataset as the task's 'source'."
            )
        corpus = request.target()
        for session in request.sessions or corpus.sessions:
            own = request.rows_by_subject(corpus, [session])
            for subject in request.tested_among(corpus, own, self.fewest_clips, f"these classes in session {session}"):
                testing = self.subject_data(corpus, own[subject]).hold_out(TEST_SHARE, by_class=self.split == "last")
                yield self.split_subject(request, corpus, testing)

    def source_sessions(self, test: Part) -> Sequence[Session]:
        """Returns the tested session, since the source's session of the same name goes with it."""
        return tuple(test[0].sessions)

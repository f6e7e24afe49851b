"""Who is trained on what, and tested on what."""

from cate_sweep.protocols.cross_corpus import CrossCorpus
from cate_sweep.protocols.cross_session import CrossSession
from cate_sweep.protocols.leave_one_subject_out import LeaveOneSubjectOut
from cate_sweep.protocols.protocol import Protocol

PROTOCOLS: dict[str, type[Protocol]] = {
    "cross-corpus": CrossCorpus,
    "leave-one-subject-out": LeaveOneSubjectOut,
    "cross-session": CrossSession,
}

"""Protocols decide which rows of a corpus a trial trains on, validates on and is tested on.

To add one, subclass `Protocol` in a new file of this package, and list it in `PROTOCOLS`.
"""

from cate_sweep.protocols.cross_corpus import CrossCorpus
from cate_sweep.protocols.cross_session import CrossSession
from cate_sweep.protocols.cross_subject import CrossSubject
from cate_sweep.protocols.leave_one_subject_out import LeaveOneSubjectOut
from cate_sweep.protocols.protocol import Protocol
from cate_sweep.protocols.within_session import WithinSession

PROTOCOLS: dict[str, type[Protocol]] = {
    "within-session": WithinSession,
    "cross-session": CrossSession,
    "cross-subject": CrossSubject,
    "leave-one-subject-out": LeaveOneSubjectOut,
    "cross-corpus": CrossCorpus,
}

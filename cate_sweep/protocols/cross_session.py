"""Train on some of a subject's sessions, and test on others."""

from collections.abc import Iterator, Sequence

import numpy as np

from cate_sweep.errors import InputError
from cate_sweep.preprocessing.samples import SampleFormat
from cate_sweep.protocols.clips import Holdout
from cate_sweep.protocols.protocol import Protocol, Request, classes_of, rows_by_subject, tested_subjects
from cate_sweep.protocols.split import Split


class CrossSession(Protocol):
    task_keys = ("train_sessions", "test_sessions")

    def splits(self, request: Request) -> Iterator[Split]:
        train, test = _sessions(request)
        sessions = sorted([*train, *test])
        corpus = request.load(request.task.target, sessions if request.task.train_sessions else None)
        classes = classes_of(request.task, corpus)
        view = SampleFormat(corpus, corpus.channels, corpus.bands, self.scaling)
        own = rows_by_subject(corpus, classes, sessions)
        able = [subject for subject, rows in own.items() if len(np.unique(corpus.session[rows])) == len(sessions)]
        for subject in tested_subjects(request, corpus, able, f"all of sessions {sessions}"):
            tested = np.isin(corpus.session[own[subject]], test)
            yield self._split(view, classes, Holdout(own[subject][~tested], own[subject][tested]))


def _sessions(request: Request) -> tuple[Sequence[int], Sequence[int]]:
    task = request.task
    if request.sessions:
        raise InputError("cross-session takes no 'sessions'. Give each task 'train_sessions' and 'test_sessions'.")
    if task.train_sessions and task.test_sessions:
        if both := set(task.train_sessions) & set(task.test_sessions):
            raise InputError(f"session {min(both)} is in both train_sessions and test_sessions. Take it out of one.")
        return task.train_sessions, task.test_sessions
    if not (task.train_sessions or task.test_sessions) and (standard := request.load(task.target, None).sessions_split):
        return standard
    raise InputError("cross-session needs both 'train_sessions' and 'test_sessions', such as [1, 2] and [3].")

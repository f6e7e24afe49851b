"""Training on some of a subject's sessions, and testing on others."""

from collections.abc import Iterator, Sequence

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.data.sessions import Session
from cate_sweep.errors import InputError, Mismatch
from cate_sweep.preprocessing.samples import starts
from cate_sweep.protocols.folds import complete_folds, count_table
from cate_sweep.protocols.holdout import Holdout
from cate_sweep.protocols.protocol import Protocol
from cate_sweep.protocols.request import Request, named
from cate_sweep.protocols.split import Split


class CrossSession(Protocol):
    """Within each subject, test on the task's test sessions, or else on each session in turn."""

    description = "Each model was trained on some sessions of one subject and tested on others."
    task_keys = ("train_sessions", "test_sessions")

    def splits(self, request: Request) -> Iterator[Split]:
        task = request.task
        if task.train_sessions or task.test_sessions:
            train, test = _listed_sessions(request)
            return self._fixed_splits(request, request.target([*train, *test]), train, test)
        corpus = request.target()
        if corpus.sessions_split and not request.sessions:
            return self._fixed_splits(request, corpus, *corpus.sessions_split)
        return self._each_in_turn(request, corpus)

    def _fixed_splits(
        self, request: Request, corpus: Corpus, train: Sequence[Session], test: Sequence[Session]
    ) -> Iterator[Split]:
        """Yields a split for each subject that has all these sessions, which trains on `train` and tests on `test`."""
        sessions = [*train, *test]
        own, is_tested = request.rows_by_subject(corpus, sessions), corpus.in_sessions(test)
        usable = [subject for subject, rows in own.items() if len(starts(rows, corpus.session)) == len(sessions)]
        for subject in request.tested(corpus, usable, f"all of {named('session', sessions)}"):
            rows = own[subject]
            yield self.split_subject(request, corpus, Holdout(rows[~is_tested[rows]], rows[is_tested[rows]]))

    def _each_in_turn(self, request: Request, corpus: Corpus) -> Iterator[Split]:
        """Yields a fold for each session of each subject. Sessions that lack a class are tested together with others.

        Raises an InputError if no subject has two sessions, or if a class cannot be both trained and tested on.
        """
        own = request.rows_by_subject(corpus)
        usable = [subject for subject, rows in own.items() if len(starts(rows, corpus.session)) > 1]
        if not usable:
            raise Mismatch(
                f"{corpus.name}: cross-session needs two sessions of a subject, and none has more than one. "
                "If there were several, name them in the dataset's 'session' column."
            )
        grouped = []
        for subject in request.tested(corpus, usable, "a second session"):
            rows = own[subject]
            session = np.searchsorted(starts(rows, corpus.session), np.arange(len(rows)), side="right") - 1
            has_class = count_table(session, corpus.label[rows]) > 0
            if (folds := complete_folds(has_class, most=len(has_class))) is None:
                rarest = np.unique(corpus.label[rows])[has_class.sum(axis=0).argmin()]
                raise Mismatch(
                    f"{corpus.name}: subject {subject} has class '{rarest}' in too few sessions for it to be both "
                    "trained and tested on. List only the other subjects under 'subjects'."
                )
            if folds.max() + 1 < len(folds):
                grouped.append(subject)
            for fold in range(folds.max() + 1):
                is_tested = folds[session] == fold
                yield self.split_subject(request, corpus, Holdout(rows[~is_tested], rows[is_tested]), fold + 1)
        if grouped:
            request.note(
                f"{corpus.name}: some sessions of {named('subject', grouped)} lack a class, so several sessions are "
                "left out together."
            )


def _listed_sessions(request: Request) -> tuple[Sequence[Session], Sequence[Session]]:
    """Returns the task's training and test sessions.

    Raises an InputError if either list is missing, if they overlap, or if the search space also has `sessions`.
    """
    train, test = request.task.train_sessions, request.task.test_sessions
    if not (train and test):
        raise InputError(
            "cross-session needs both 'train_sessions' and 'test_sessions', such as [1, 2] and [3]. "
            "With neither, it leaves out each session in turn."
        )
    if request.sessions:
        raise InputError("'train_sessions' and 'test_sessions' already choose the sessions. Remove 'sessions'.")
    if both := [session for session in train if session in test]:
        raise InputError(f"session {both[0]} is in both train_sessions and test_sessions. Take it out of one.")
    return train, test

"""What a protocol is asked to split: a task, and the subjects and sessions that the search space names."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.data.sessions import Session
from cate_sweep.errors import InputError, Mismatch, suggest
from cate_sweep.preprocessing.samples import starts
from cate_sweep.space import Task

log = logging.getLogger(__name__)

_MOST_NAMED = 12


@dataclass(frozen=True)
class Request:
    """A task to split, and the way to load its datasets.

    Attributes:
        task: The target, and optionally a source, classes and sessions.
        subjects: The subjects to test, or None for all.
        sessions: The sessions to use, or None for all.
        load: Takes a dataset's name and some sessions, or None for all, and returns the corpus.
        uses_source: Whether a stage of the method reads the source. If none does, the source is never loaded.
        note: Takes a sentence on something that was left out or narrowed, for the run and the summary to show.
    """

    task: Task
    subjects: Sequence[str] | None
    sessions: Sequence[Session] | None
    load: Callable[[str, Any], Corpus]
    uses_source: bool = True
    note: Callable[[str], None] = log.warning
    # It holds what all the splits of this request share.
    cache: dict[Any, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.task.source == self.task.target:
            raise InputError(f"{self.task.title}: a task needs a 'source' other than the target. Change or remove it.")

    def target(self, sessions: Sequence[Session] | None = None) -> Corpus:
        """Loads these sessions of the task's target, by default the search space's, and notes which are left unused."""
        corpus = self.load(self.task.target, sessions or self.sessions)
        if corpus.other_sessions:
            used, unused = named("session", corpus.sessions), named("session", corpus.other_sessions)
            self.note(f"{corpus.name}: this task uses {used}, and leaves {unused} unused.")
        return corpus

    def classes(self, corpus: Corpus) -> tuple[str, ...]:
        """Returns the task's classes, which are all of the corpus's unless the task lists some.

        Raises an InputError if the corpus lacks one of them, or if there are not 2 to 1,000.
        """
        if corpus not in self.cache:
            self.cache[corpus] = _checked_classes(self.task, corpus)
        return self.cache[corpus]

    def rows_by_subject(self, corpus: Corpus, sessions: Sequence[Session] | None = None) -> dict[str, np.ndarray]:
        """Returns each subject's rows of the task's classes, in these sessions or in all."""
        wanted = np.isin(corpus.label, self.classes(corpus))
        rows = np.flatnonzero(wanted if sessions is None else wanted & corpus.in_sessions(sessions))
        by_subject = np.split(rows, starts(rows, corpus.subject)[1:])
        return {str(corpus.subject[own[0]]): own for own in by_subject if len(own)}

    def tested(self, corpus: Corpus, usable: Collection[str], requirement: str = "these classes") -> list[str]:
        """Returns the subjects to test.

        `usable` are the subjects that have what the protocol needs, and `requirement` says what that is. Any other
        subject is left out with a note. Raises an InputError if the search space names such a subject or an unknown
        one, or if none is usable.
        """
        known, ready = dict.fromkeys(corpus.subjects), set(usable)
        for subject in self.subjects or ():
            if subject not in known:
                raise InputError(f"{corpus.name} has no subject '{subject}'. {suggest(subject, known)}")
            if subject not in ready:
                raise InputError(f"{corpus.name}: subject {subject} lacks {requirement}. Leave it out of 'subjects'.")
        if not usable:
            raise InputError(
                f"{corpus.name}: no subject has {requirement}. See what it holds with 'cate-sweep data check'."
            )
        if not self.subjects and (left_out := [subject for subject in known if subject not in ready]):
            self.note(f"{corpus.name}: left out for lack of {requirement}: {named('subject', left_out)}.")
        return list(self.subjects or usable)

    def tested_among(
        self, corpus: Corpus, rows: Mapping[str, np.ndarray], n_clips: int, requirement: str = "these classes"
    ) -> list[str]:
        """Returns the subjects to test, of those that have `rows`.

        Where labels are a subject's own ratings, some subjects rarely or never use one class. Those with fewer than
        `n_clips` clips of a class are left out like any other that lacks what the protocol needs.
        """
        if not corpus.is_rated:
            return self.tested(corpus, rows, requirement)
        usable = []
        for subject, own in rows.items():
            counts = Counter(corpus.label[own[starts(own, corpus.session, corpus.clip)]].tolist())
            if all(counts[name] >= n_clips for name in self.classes(corpus)):
                usable.append(subject)
        clips = "a clip" if n_clips == 1 else f"{n_clips} clips"
        return self.tested(corpus, usable, f"{clips} of each class, which testing needs")

    def require_classes(self, corpus: Corpus, sessions: frozenset[Session]) -> None:
        """Raises an InputError if no subject has one of the task's classes in these sessions.

        Otherwise the chance level in the tables would be wrong.
        """
        if (key := (corpus, sessions, "classes")) not in self.cache:
            self.cache[key] = np.unique(corpus.label[corpus.in_sessions(sessions)]).tolist()
        classes, present = self.classes(corpus), self.cache[key]
        if lacking := [name for name in classes if name not in present]:
            raise InputError(
                f"{corpus.name} has no class '{lacking[0]}' in {named('session', sorted(sessions, key=str))}, only "
                f"{', '.join(present)}. Choose other sessions, or list 'classes' that all of the chosen ones have."
            )


def named(noun: str, names: Collection[object]) -> str:
    """Returns a phrase such as "session 2" or "subjects 1, 2, 3". A long list is cut short."""
    listed = ", ".join(str(name) for name in list(names)[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED:,} more"
    return f"{noun} {listed}" if len(names) == 1 else f"{noun}s {listed}"


def _checked_classes(task: Task, corpus: Corpus) -> tuple[str, ...]:
    """Returns the task's classes, or else the corpus's. Raises an InputError unless they are 2 to 1,000 known ones."""
    known = corpus.classes
    if not known:
        raise InputError(f"{corpus.name} has no labels, so it can only be a source. Add a 'label' column or 'events'.")
    for name in task.classes or ():
        if name not in known:
            where, way_on = "", ""
            if corpus.other_sessions:
                where, way_on = f" in {named('session', corpus.sessions)}", " Another of its sessions may have it."
            raise InputError(f"{corpus.name} has no class '{name}'{where}. {suggest(name, known)}{way_on}")
    classes = tuple(task.classes or known)
    if len(known) == 1 and corpus.other_sessions:
        sessions = named("session", corpus.sessions)
        raise Mismatch(f"{corpus.name} has only class '{known[0]}' in {sessions}. Choose other sessions, with two.")
    if not 2 <= len(classes) <= 1000:
        raise InputError(f"{corpus.name}: a task needs 2 to 1,000 classes, not {len(classes)}. Check its labels.")
    return classes

"""Pre-train on one corpus without labels; fine-tune and test within each subject of another."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from cate_sweep.data.corpus import Corpus
from cate_sweep.errors import InputError
from cate_sweep.preprocessing.samples import SampleFormat
from cate_sweep.protocols.clips import hold_out
from cate_sweep.protocols.fingerprint import row_hashes
from cate_sweep.protocols.protocol import Protocol, Request, classes_of, rows_by_subject, tested_subjects
from cate_sweep.protocols.split import Source, Split

TEST_SHARE = 1 / 3


class CrossCorpus(Protocol):
    task_keys = ("source",)
    default_sessions = (1,)

    split: Literal["last", "first"] = "last"
    pretrain_windows: int | None = Field(None, ge=2)

    def splits(self, request: Request) -> Iterator[Split]:
        task = request.task
        if task.source is None or task.source == task.target:
            raise InputError(
                "cross-corpus needs a 'source' other than the target. "
                "For one dataset, use protocol: leave-one-subject-out or cross-session."
            )
        target = request.load(task.target, request.sessions)
        sessions = request.sessions or target.sessions
        origin = request.load(task.source, sessions)
        if shared := set(origin.origins) & set(target.origins):
            raise InputError(
                f"{origin.name} holds {len(shared)} of {target.name}'s recordings, whose test data pre-training must "
                "not see. Take them out of the source."
            )
        classes = classes_of(task, target)
        channels, bands = _in_common(origin, target)
        view = SampleFormat(target, channels, bands, self.scaling)
        for session in sessions:
            rows = origin.session == session
            if task.classes and set(task.classes) & set(origin.classes):
                rows &= np.isin(origin.label, task.classes)
            source = Source(
                SampleFormat(origin, channels, bands, self.scaling), np.flatnonzero(rows), self.pretrain_windows
            )
            if len(source) < 2:
                raise InputError(f"{origin.name} has too few windows in session {session} to pre-train on.")
            seen = np.isin(row_hashes(target), row_hashes(origin)[source.rows])
            own = rows_by_subject(target, classes, [session])
            for subject in tested_subjects(request, target, list(own), f"these classes in session {session}"):
                testing = hold_out(target, own[subject], TEST_SHARE, by_class=self.split == "last")
                if seen[testing.held].mean() > 0.5:
                    raise InputError(
                        f"{origin.name} holds the test data of {target.name}'s subject {subject}, which "
                        "pre-training must not see. Take those recordings out of the source."
                    )
                yield self._split(view, classes, testing, source=source)


def _in_common(source: Corpus, target: Corpus) -> tuple[tuple[str, ...], tuple[str, ...]]:
    channels = tuple(channel for channel in target.channels if channel in source.channels)
    bands = tuple(band for band in target.bands if band in source.bands)
    if not channels or (target.bands and not bands):
        kind, key = ("band", "bands") if channels else ("channel", "channels")
        lists = "; ".join(f"{corpus.name} has {', '.join(getattr(corpus, key)[:8])}" for corpus in (source, target))
        raise InputError(f"{source.name} and {target.name} have no {kind} in common ({lists}). Name them alike.")
    if not bands and (source.rate, source.x.shape[2]) != (target.rate, target.x.shape[2]):
        raise InputError(f"{source.name} and {target.name} differ in rate or window length. Raw EEG needs them equal.")
    return channels, bands

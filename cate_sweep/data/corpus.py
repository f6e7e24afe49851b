"""The corpus: a dataset's windows of EEG, in the one shape that protocols and methods read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cate_sweep.data.sessions import Session

Signal = Literal["features", "raw"]
BANDS = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 14), "beta": (14, 31), "gamma": (31, 50)}  # SEED's, in Hz
ROW_FIELDS = ("x", "subject", "session", "clip", "window", "label", "recording", "start", "stop", "peak_to_peak")


@dataclass(frozen=True)
class Origin:
    """How a corpus was made from raw EEG. An exported model keeps it, to preprocess new recordings alike."""

    parameters: str  # This is the preprocessing as JSON, with the clip, window and channels filled in.
    events: tuple[str, ...]  # These events start clips.
    channels: tuple[str, ...]  # All recordings have these scalp channels.
    sfreq: float | None  # This is the recordings' rate, or None if they differ.
    epoch_start: float | None  # seconds from the event to the first sample of an array of one clip
    amplitude: float  # This is the recordings' median amplitude, in microvolts.


@dataclass(frozen=True, eq=False)
class Corpus:
    """Windows of EEG, one a row, ordered by subject, session, clip and time.

    The fields in `ROW_FIELDS` have one entry a row. Where `recording` is not given, each session of a subject counts
    as one recording. Where `start`, `stop` or `peak_to_peak` is not given, it is NaN, which means unknown.
    """

    name: str
    x: np.ndarray  # float32, finite: (rows, channels, bands) of DE, or (rows, channels, times) in microvolts
    subject: np.ndarray  # str
    session: np.ndarray  # int where all of the dataset's sessions are whole numbers, and else str
    clip: np.ndarray  # int; unique within a subject's session, and rising in the order of recording
    window: np.ndarray  # int; the position within the clip, from 0. It skips the windows that were left out
    label: np.ndarray  # str; "" where the data has no labels
    channels: tuple[str, ...]  # canonical names, so that equal names mean the same electrode
    bands: tuple[str, ...]  # empty for raw EEG
    rate: float | None = None  # Raw EEG has this sampling rate, in Hz.
    window_seconds: float | None = None  # unknown for a feature table
    simulated: bool = False
    sessions_split: tuple[tuple[int, ...], tuple[int, ...]] | None = None  # the standard training and test sessions
    other_sessions: tuple[Session, ...] = ()  # The dataset also has these sessions, which were not asked for.
    is_rated: bool = False  # labels are each subject's own ratings, so a subject may have few clips of a class, or none
    clips_known: bool = True  # False for a feature table that does not say which rows belong together
    notes: tuple[str, ...] = ()  # what was left out, repaired or assumed, in words
    recordings: tuple[str, ...] = ()  # the name of each recording, usually its file
    landmarks: tuple[np.ndarray, ...] = ()  # Each recording's landmarks reveal copies of it. Features have none.
    origin: Origin | None = None  # how the rows were made of raw EEG; None where the dataset holds only features
    has_baseline: bool = False  # a baseline was subtracted from each clip
    is_aligned: bool = False  # each session was aligned on all of its rows, those that will be tested included
    reject: float | None = None  # the `peak_to_peak` above which a row must not be trained on
    recording: np.ndarray = None  # type: ignore[assignment]  # int; the row's place in `recordings`
    start: np.ndarray = None  # type: ignore[assignment]  # seconds into its recording at which the window starts
    stop: np.ndarray = None  # type: ignore[assignment]  # seconds at which the window ends, exclusive
    peak_to_peak: np.ndarray = None  # type: ignore[assignment]  # microvolts, on the window's widest channel

    def __post_init__(self) -> None:
        # Compiled training steps assume this memory layout.
        object.__setattr__(self, "x", np.require(self.x, requirements="C"))
        for field in ("start", "stop", "peak_to_peak"):
            if getattr(self, field) is None:
                object.__setattr__(self, field, np.full(len(self.x), np.nan))
        if self.recording is None:
            is_first = np.ones(len(self.x), bool)
            is_first[1:] = (self.subject[1:] != self.subject[:-1]) | (self.session[1:] != self.session[:-1])
            places = zip(self.subject[is_first], self.session[is_first], strict=True)
            names = tuple(f"{self.name}, subject {subject}, session {session}" for subject, session in places)
            object.__setattr__(self, "recording", np.cumsum(is_first) - 1)
            object.__setattr__(self, "recordings", names)

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(self.subject.tolist()))

    @property
    def sessions(self) -> list[Any]:
        """Numbered sessions in rising order, or named ones in the order of the rows."""
        sessions = list(dict.fromkeys(self.session.tolist()))
        return sessions if self.session.dtype.kind == "U" else sorted(sessions)

    @property
    def classes(self) -> list[str]:
        """The labels that occur, sorted, without the empty label."""
        return sorted(set(self.label.tolist()) - {""})

    def accepted(self, rows: np.ndarray) -> np.ndarray:
        """Returns those of these rows that `reject` lets a model train on."""
        return rows if self.reject is None else rows[self.peak_to_peak[rows] <= self.reject]

    def in_sessions(self, sessions: Iterable[Session]) -> np.ndarray:
        """Whether each row belongs to one of these sessions, be they numbers or names."""
        wanted = {str(session) for session in sessions}
        return np.isin(self.session, [session for session in self.sessions if str(session) in wanted])

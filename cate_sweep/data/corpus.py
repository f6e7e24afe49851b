"""The one shape that every reader returns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Signal = Literal["features", "raw"]
BANDS = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 14), "beta": (14, 31), "gamma": (31, 50)}  # SEED's, in Hz
ROW_FIELDS = ("x", "subject", "session", "clip", "window", "label")


@dataclass(frozen=True, eq=False)
class Corpus:
    """Windows of EEG, one per row, ordered by subject, session, clip and time."""

    name: str
    x: np.ndarray  # float32, finite: (rows, channels, bands) of DE, or (rows, channels, times) in microvolts
    subject: np.ndarray  # str
    session: np.ndarray  # int
    clip: np.ndarray  # int; unique within a subject's session, rising in the order of recording
    window: np.ndarray  # int, from 0 within a clip
    label: np.ndarray  # str; "" where the data has no labels
    channels: tuple[str, ...]  # canonical names, so that equal names mean the same electrode
    bands: tuple[str, ...]  # empty for raw EEG
    rate: float | None = None  # of raw EEG, in Hz
    window_seconds: float | None = None  # unknown for a feature table
    simulated: bool = False
    sessions_split: tuple[tuple[int, ...], tuple[int, ...]] | None = None  # the standard training and test sessions
    origins: tuple[str, ...] = ()  # a hash of each recording's samples, however they are windowed
    doubtful_clips: bool = False  # its clips were guessed from labels that change every few rows
    notes: tuple[str, ...] = ()  # what was left out or assumed in reading; `load` logs each once

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(self.subject.tolist()))

    @property
    def sessions(self) -> list[int]:
        return sorted(set(self.session.tolist()))

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.label.tolist()) - {""})

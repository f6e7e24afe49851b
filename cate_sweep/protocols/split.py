"""One trial's data, as rows of a corpus. The arrays are made only where they are needed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cate_sweep.preprocessing.samples import SampleFormat, Scaler, starts
from cate_sweep.protocols.fingerprint import fingerprint


@dataclass(frozen=True, eq=False)
class Source:
    """Unlabelled windows of another corpus."""

    view: SampleFormat
    rows: np.ndarray
    limit: int | None = None

    def __len__(self) -> int:
        return min(len(self.rows), self.limit or len(self.rows))

    def samples(self) -> np.ndarray:
        x = self.view.scaled_by_recording(self.rows)
        return x if len(self) == len(x) else x[np.sort(np.random.default_rng(0).permutation(len(x))[: len(self)])]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.view, [self.rows], len(self))


@dataclass(frozen=True, eq=False)
class Split:
    view: SampleFormat
    subject: str
    classes: tuple[str, ...]
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    scaled_by_recording: bool  # or else on the training rows
    keep_best: bool  # the epoch is chosen on validation
    source: Source | None = None
    cut_in_recording: bool = False

    @property
    def parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.train, self.validation, self.test

    @cached_property
    def session(self) -> int | None:
        sessions = np.unique(self.view.corpus.session[np.concatenate(self.parts)])
        return int(sessions[0]) if len(sessions) == 1 else None

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of samples in each part."""
        return tuple(len(self.view.first_rows(rows)) for rows in self.parts)

    @cached_property
    def domains(self) -> tuple[int, ...]:
        """The number of training samples of each subject."""
        rows = self.view.first_rows(self.train)
        return tuple(np.diff([*starts(rows, self.view.corpus.subject), len(rows)]).tolist())

    @cached_property
    def trains_on_target(self) -> bool:
        return bool((self.view.corpus.subject[self.train] == self.subject).any())

    @cached_property
    def fingerprint(self) -> str:
        labels = [self.labels(rows).tobytes().hex() for rows in self.parts]
        return fingerprint(
            self.view, self.parts, labels, len(self.classes), self.scaled_by_recording, self.view.kept_windows
        )

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """Each sample's place in `classes`."""
        names = self.view.corpus.label[self.view.first_rows(rows)]
        return (names[:, None] == np.array(self.classes)).argmax(1).astype(np.int16)

    def scaler(self) -> Scaler | None:
        """The one that new data needs; None where each recording has its own."""
        return None if self.scaled_by_recording else self.view.fit(self.view.windows(self.train))

    def samples(self) -> list[np.ndarray]:
        """Of each part, scaled."""
        if scaler := self.scaler():
            windows = [scaler(self.view.windows(rows)) for rows in self.parts]
        else:
            x = self.view.scaled_by_recording(np.concatenate(self.parts))
            windows = np.split(x, np.cumsum([len(self.train), len(self.validation)]))
        return [self.view.samples(rows, x) for rows, x in zip(self.parts, windows, strict=True)]

"""What DEAP and DREAMER share: each subject rates each clip, and a threshold turns the rating into a class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from cate_sweep.data.dataset import Dataset
from cate_sweep.data.recording import Recording
from cate_sweep.errors import InputError

RATE = 128  # Both corpora have this rate, in Hz.

# Each clip is a recording of its own, since the files do not say what lay between two clips, or which came first.
RatedClips = tuple[list[Recording], dict[str, list[float]]]  # one subject's clips, and each rating's value by clip


class RatedDataset(Dataset):
    """A corpus whose classes, `low` and `high`, come from the subjects' own ratings."""

    scale: ClassVar[tuple[int, int]]  # the lowest and the highest rating
    is_rated = True
    is_large = True
    not_searched = ("rating", "threshold", "tie")
    instead_of_baseline = "Use subtract_baseline: true."

    rating: str = "valence"
    threshold: float | None = None  # None is the middle of the scale
    tie: Literal["low", "high"] = "high"  # the class of a rating that equals the threshold
    subtract_baseline: bool = False

    def labelled(self, clips: Sequence[Recording], ratings: dict[str, list[float]]) -> list[Recording]:
        """Returns one subject's clips with their classes, and with a note if those are all the same.

        Raises an InputError for a rating outside the scale.
        """
        lowest, highest = self.scale
        threshold = (lowest + highest) / 2 if self.threshold is None else self.threshold
        labels = []
        for clip, value in zip(clips, ratings[self.rating], strict=True):
            # Zero passes, so that a rating just below the published scale does not make a download unusable.
            if not 0 <= value <= highest:
                raise InputError(
                    f"{clip.name}: its {self.rating} is {value:g}, not a rating from {lowest} to {highest}. "
                    "Use the file as downloaded."
                )
            labels.append(self.tie if value == threshold else "high" if value > threshold else "low")
        name, notes = type(self).__name__.lower(), []
        if self.threshold is None:  # the results then have no number for it
            notes.append(f"{name}: its threshold is {threshold:g}, the middle of its scale.")
        if len(set(labels)) == 1:
            notes.append(
                f"{name}: subject {clips[0].subject} has only the class '{labels[0]}', by {self.rating} with "
                f"threshold {threshold:g} and tie {self.tie}."
            )
        return [
            replace(clip, label=label, notes=(*clip.notes, *notes)) for clip, label in zip(clips, labels, strict=True)
        ]


def without_baseline(clip: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Averages the baseline's seconds sample by sample, and subtracts that one second from each of the clip's.

    Both arrays are (channels, times).
    """
    seconds = baseline[:, : baseline.shape[1] // RATE * RATE].reshape(len(baseline), -1, RATE)
    return clip - seconds.mean(axis=1)[:, np.arange(clip.shape[1]) % RATE]

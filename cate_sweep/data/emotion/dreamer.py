"""DREAMER: one MATLAB file of nested cells and structs, which holds every subject."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from cate_sweep.data.cache import cached
from cate_sweep.data.containers import mat_contents
from cate_sweep.data.dataset import ReadRequest
from cate_sweep.data.disk import NotFound, damaged, find, is_marked
from cate_sweep.data.downloads import once_each
from cate_sweep.data.emotion.layouts import DREAMER_CHANNELS, DREAMER_RATINGS
from cate_sweep.data.emotion.ratings import RATE, RatedClips, RatedDataset, without_baseline
from cate_sweep.data.recording import Recording
from cate_sweep.data.simulator import raw_emotion
from cate_sweep.errors import InputError


class Dreamer(RatedDataset):
    """DREAMER: 23 subjects rate 18 film clips from 1 to 5, on 14 channels."""

    scale = (1, 5)

    rating: Literal["valence", "arousal", "dominance"] = "valence"
    threshold: float | None = Field(3.0, ge=1, le=5, strict=True)

    def read(self, request: ReadRequest) -> Iterator[Recording]:
        paths = find(request.folder, r"DREAMER\.mat")
        if not paths:
            raise NotFound(request.name, request.folder, "DREAMER.mat")
        subjects = (subject for path in paths for subject in cached(_subjects, path, self.subtract_baseline))
        return once_each(self.labelled(*subject) for subject in subjects)

    @classmethod
    def simulate(cls, folder: Path, small: bool, seed: int) -> None:
        raw_emotion.write_dreamer(folder, small, seed)


def _subjects(path: Path, subtract_baseline: bool) -> list[RatedClips]:
    """Returns each subject's clips and ratings. Raises an InputError if the file is not as released.

    A subject's number is its place in the file, so that emptying one cell renumbers no other.
    """
    from scipy.io import loadmat

    if "DREAMER" not in mat_contents(path):
        raise InputError(f"{path}: lacks the variable DREAMER. Use the file as downloaded.")
    # TorchEEG reads the release without SciPy's check for spare bytes after a compressed variable, so it may have some.
    options = {"struct_as_record": False, "verify_compressed_data_integrity": False}
    corpus = loadmat(path, variable_names=["DREAMER"], **options)["DREAMER"].item()
    if hasattr(corpus, "EEG_SamplingRate") and corpus.EEG_SamplingRate.item() != RATE:
        raise InputError(f"{path}: its EEG is not sampled at DREAMER's {RATE} Hz. Use the file as downloaded.")
    channels = [np.ravel(name)[0] for name in np.ravel(getattr(corpus, "EEG_Electrodes", DREAMER_CHANNELS))]
    return [
        _clips(path, number, np.ravel(cell)[0], channels, subtract_baseline)
        for number, cell in enumerate(corpus.Data.ravel(), 1)
        if np.size(cell)
    ]


def _clips(path: Path, subject: int, person: Any, channels: list[str], subtract_baseline: bool) -> RatedClips:
    """Returns a recording for each of one subject's clips, and the ratings. Raises an InputError for faulty data."""
    eeg = person.EEG.item()
    ratings = {name: getattr(person, field).ravel().astype(float).tolist() for name, field in DREAMER_RATINGS.items()}
    if not eeg.stimuli.size or {eeg.baseline.size, *map(len, ratings.values())} != {eeg.stimuli.size}:
        raise damaged(path, f"subject {subject} does not have a baseline and three ratings for each of its clips")
    fields: dict[str, Any] = {"subject": subject, "simulated": is_marked(path), "units_stated": True}
    clips = []
    for number, (x, baseline) in enumerate(zip(eeg.stimuli.ravel(), eeg.baseline.ravel(), strict=True), 1):
        name = f"{path}, subject {subject}, clip {number}"
        for part in (x, baseline) if subtract_baseline else (x,):
            if part.shape[1:] != (len(channels),) or len(part) < RATE:
                raise InputError(
                    f"{name}: has shape {part.shape}, not a second or more of (samples, {len(channels)}). "
                    "Use the file as downloaded."
                )
        samples = without_baseline(x.T, baseline.T) if subtract_baseline else x.T
        clips.append(Recording.from_array(samples, RATE, channels, name=name, **fields).stored())
    return clips, ratings

"""FACED: one pickled array for each subject, of preprocessed EEG or of differential entropy."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.assemble import corpus_of_clips, without_copies
from cate_sweep.data.cache import cached
from cate_sweep.data.corpus import BANDS, Corpus
from cate_sweep.data.dataset import Dataset, ReadRequest
from cate_sweep.data.disk import NotFound, OtherData, find, is_marked
from cate_sweep.data.downloads import number_in, once_each
from cate_sweep.data.emotion.layouts import FACED_CHANNELS, FACED_EARS, FACED_EMOTIONS, FACED_RATE, FACED_VALENCE
from cate_sweep.data.pickles import load_arrays, only_arrays
from cate_sweep.data.recording import Recording
from cate_sweep.data.simulator import raw_emotion
from cate_sweep.errors import InputError

_CLIPS_AND_CHANNELS = len(FACED_EMOTIONS), len(FACED_CHANNELS) + len(FACED_EARS)
_NOT_DE = "holds FACED's power spectral density (PSD), not differential entropy. Add EEG_Features/DE or Processed_data."
# DE is a logarithm. Where none of it is negative, its highest values stay within this factor of its median.
_WIDEST_DE = 5


class Faced(Dataset):
    """FACED: 123 subjects watch 28 clips of nine emotions, on 30 channels."""

    default_window = 1.0
    is_large = True
    not_searched = ("by_valence",)

    by_valence: bool = False  # With this, the classes are negative, neutral and positive.

    def read(self, request: ReadRequest) -> Iterable[Recording] | Iterable[Corpus]:
        # The download doubles the suffix of the features, and some tools rename them.
        paths = find(request.folder, r"sub[0-9]{3}(\.pkl){1,2}")
        if not paths:
            raise NotFound(request.name, request.folder, "Processed_data/sub000.pkl")
        processed, de, psd = ([path for path in paths if _lies_in(path, word)] for word in ("processed", "de", "psd"))
        de = [path for path in de if path not in psd]
        if de and not processed:
            return without_copies([cached(_features, path, self.by_valence) for path in de])
        if not (raw := processed or [path for path in paths if path not in psd]):
            raise OtherData(f"{psd[0].parent}: {_NOT_DE}")
        recordings = list(once_each([cached(_recording, path, self.by_valence)] for path in raw))
        if de:
            note = (
                f"{de[0].parent}: not read, since features are computed from {raw[0].parent.name} where it is present."
            )
            recordings[0] = replace(recordings[0], notes=(*recordings[0].notes, note))
        return recordings

    @classmethod
    def simulate(cls, folder: Path, small: bool, seed: int) -> None:
        raw_emotion.write_faced(folder, small, seed)


def _lies_in(path: Path, word: str) -> bool:
    """Whether the name of a file's folder has this word."""
    return word in re.findall("[a-z]+", path.parent.name.lower())


def _labels(by_valence: bool) -> list[str]:
    """Returns the class of each of the 28 clips: its emotion, or its valence."""
    return [FACED_VALENCE[emotion] if by_valence else emotion for emotion in FACED_EMOTIONS]


def _array(path: Path) -> np.ndarray:
    """Returns the one array in a pickle. Raises an InputError if it holds anything else."""
    with path.open("rb") as file:
        array = load_arrays(path, file)
    if isinstance(array, dict):
        raise only_arrays(path, "a dict in place of one array")
    return array


def _recording(path: Path, by_valence: bool) -> Recording:
    """Returns one subject's raw clips as a recording. Raises an InputError if the array has another shape."""
    x = _array(path)
    if x.ndim == 4:
        raise InputError(
            f"{path}: holds features, and only their folder tells FACED's DE from its PSD. "
            "If they are DE, put them in a folder named DE."
        )
    if x.ndim != 3 or x.shape[:2] != _CLIPS_AND_CHANNELS or not x.size:
        raise InputError(f"{path}: has shape {x.shape}, not FACED's (28, 32, 7500). Use the file as downloaded.")
    fields: dict[str, Any] = {"subject": number_in(path), "simulated": is_marked(path), "units_stated": True}
    return Recording.from_clips(
        x, _labels(by_valence), FACED_RATE, FACED_CHANNELS + FACED_EARS, name=str(path), **fields
    )


def _features(path: Path, by_valence: bool) -> Corpus:
    """Returns one subject's DE on the scalp channels. Raises an InputError for a wrong shape, or values like PSD."""
    x = _array(path)
    if x.ndim != 4 or (*x.shape[:2], x.shape[3]) != (*_CLIPS_AND_CHANNELS, len(BANDS)) or not x.size:
        raise InputError(f"{path}: has shape {x.shape}, not FACED's (28, 32, 30, 5). Use the file as downloaded.")
    if x.min() >= 0 and np.percentile(x, 99) > _WIDEST_DE * np.median(x) > 0:
        raise InputError(f"{path}: by the spread of its values, it {_NOT_DE}")
    return corpus_of_clips(
        str(path),
        list(x[:, : len(FACED_CHANNELS)].swapaxes(1, 2)),
        _labels(by_valence),
        str(number_in(path)),
        1,
        FACED_CHANNELS,
        tuple(BANDS),
        window_seconds=1.0,
        simulated=is_marked(path),
        notes=(f"faced: left out the channels {', '.join(FACED_EARS)}, which are not scalp EEG.",),
    )

"""DEAP, preprocessed: one pickle or MATLAB file for each subject."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from cate_sweep.data.cache import cached
from cate_sweep.data.containers import mat_contents, mat_variables
from cate_sweep.data.dataset import ReadRequest
from cate_sweep.data.disk import is_marked
from cate_sweep.data.downloads import number_in, once_each, own_files
from cate_sweep.data.emotion.layouts import (
    DEAP_BASELINE_SECONDS,
    DEAP_CHANNELS,
    DEAP_CLIP_SECONDS,
    DEAP_RATINGS,
    DEAP_SENSORS,
)
from cate_sweep.data.emotion.ratings import RATE, RatedClips, RatedDataset, without_baseline
from cate_sweep.data.pickles import load_arrays
from cate_sweep.data.recording import Recording
from cate_sweep.data.simulator import raw_emotion
from cate_sweep.errors import InputError

_ONSET = DEAP_BASELINE_SECONDS * RATE
_SAMPLES = _ONSET + DEAP_CLIP_SECONDS * RATE
_PICKLE_STARTS = (b"\x80", b"(", b"}", b"c")
_WAY_ON = "Use data_preprocessed_python or data_preprocessed_matlab, as downloaded."


class Deap(RatedDataset):
    """DEAP: 32 subjects rate 40 music videos from 1 to 9, on 32 channels."""

    scale = (1, 9)

    rating: Literal["valence", "arousal", "dominance", "liking"] = "valence"
    threshold: float | None = Field(5.0, ge=1, le=9, strict=True)

    def read(self, request: ReadRequest) -> Iterator[Recording]:
        paths = own_files(request, r"s[0-9]{2}\.(dat|mat|bdf)", _why_not, "data_preprocessed_python/s01.dat")
        pickled = {number_in(path) for path in paths if not _is_mat(path)}
        paths = [path for path in paths if not (_is_mat(path) and number_in(path) in pickled)]
        return once_each(self.labelled(*cached(_clips, path, self.subtract_baseline)) for path in paths)

    @classmethod
    def simulate(cls, folder: Path, small: bool, seed: int) -> None:
        raw_emotion.write_deap(folder, small, seed)


def _is_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _why_not(path: Path) -> str:
    """Returns the message for a file that is not preprocessed DEAP, or "" for one that is."""
    with path.open("rb") as file:
        start = file.read(8)
    if start == b"\xffBIOSEMI" or path.suffix.lower() == ".bdf":
        return f"{path}: is an original BDF recording, not DEAP's preprocessed form. {_WAY_ON}"
    if _is_mat(path) and not {"data", "labels"} <= mat_contents(path).keys():
        return f"{path}: lacks DEAP's variables 'data' and 'labels'. {_WAY_ON}"
    if not _is_mat(path) and not start.startswith(_PICKLE_STARTS):
        return f"{path}: is damaged, or is not one of DEAP's pickles. {_WAY_ON}"
    return ""


def _clips(path: Path, subtract_baseline: bool) -> RatedClips:
    """Returns a recording for each clip, and the ratings. The baseline is cut off before any filter can spread it."""
    data, labels = _arrays(path)
    fields: dict[str, Any] = {"subject": number_in(path), "simulated": is_marked(path), "units_stated": True}
    fields["dropped"] = DEAP_SENSORS[: data.shape[1] - len(DEAP_CHANNELS)]
    if data.shape[2] != _SAMPLES and not fields["simulated"]:
        finding = f"its clips have {data.shape[2]:,} samples, not {_SAMPLES:,}"
        fields["notes"] = (f"{path}: {finding}. The first {_ONSET} are taken for the baseline all the same.",)
    clips = []
    for number, eeg in enumerate(data[:, : len(DEAP_CHANNELS)], 1):
        x = without_baseline(eeg[:, _ONSET:], eeg[:, :_ONSET]) if subtract_baseline else eeg[:, _ONSET:]
        clips.append(Recording(x, float(RATE), DEAP_CHANNELS, name=f"{path}, clip {number}", **fields).stored())
    return clips, dict(zip(DEAP_RATINGS, labels.T.tolist(), strict=True))


def _arrays(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Returns the samples as (clips, channels, times), and the ratings as (clips, 4).

    Raises an InputError if either is missing or has the wrong shape.
    """
    with path.open("rb") as file:
        arrays = mat_variables(path, ["data", "labels"]) if _is_mat(path) else load_arrays(path, file)
    if not (isinstance(arrays, dict) and {"data", "labels"} <= arrays.keys()):
        raise InputError(f"{path}: lacks DEAP's arrays 'data' and 'labels'. {_WAY_ON}")
    data, labels = arrays["data"], arrays["labels"]
    widths = len(DEAP_CHANNELS), len(DEAP_CHANNELS) + len(DEAP_SENSORS)
    has_clips = data.ndim == 3 and data.size and data.shape[1] in widths and data.shape[2] > _ONSET
    if not has_clips or labels.shape != (len(data), len(DEAP_RATINGS)):
        raise InputError(
            f"{path}: its data is {data.shape} and its labels {labels.shape}, but DEAP's are (40, 40, {_SAMPLES}) and "
            f"(40, 4). {_WAY_ON}"
        )
    return data, labels

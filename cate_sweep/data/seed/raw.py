"""SEED's `Preprocessed_EEG`: one MATLAB file for each subject and session, with a variable for each clip."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cate_sweep.data.cache import cached
from cate_sweep.data.containers import mat_contents, mat_variables
from cate_sweep.data.dataset import Dataset, ReadRequest
from cate_sweep.data.disk import damaged, is_marked
from cate_sweep.data.downloads import number_in, once_each, own_files
from cate_sweep.data.recording import Recording
from cate_sweep.data.seed.mat import seed_session
from cate_sweep.data.seed.releases import CHANNELS, RAW_RATE, SEED
from cate_sweep.data.simulator import raw_emotion
from cate_sweep.errors import InputError


class SeedRaw(Dataset):
    """SEED's EEG at 200 Hz: 15 subjects, 3 sessions and 3 emotions, on 62 channels."""

    is_large = True
    instead_of_baseline = "Remove it: the files hold nothing from before a clip."

    def read(self, request: ReadRequest) -> Iterator[Recording]:
        paths = own_files(request, r"([0-9]+|[a-z]+)_[0-9]{8}\.mat", _why_not, "Preprocessed_EEG/1_20131027.mat")
        sessions = {path: seed_session(path, paths) for path in paths}
        wanted = request.choose(sessions.values())
        return once_each(cached(_clips, path, session) for path, session in sessions.items() if session in wanted)

    @classmethod
    def simulate(cls, folder: Path, small: bool, seed: int) -> None:
        raw_emotion.write_seed_raw(folder, small, seed)


def _keys(path: Path) -> list[tuple[int, str]]:
    """Returns each clip's number and variable, in order. A variable's name starts with the subject's initials."""
    matches = (re.fullmatch(r".*_eeg([0-9]+)", key) for key in mat_contents(path))
    return sorted((int(match[1]), match[0]) for match in matches if match)


def _why_not(path: Path) -> str:
    """Returns the message for a file that is not SEED's EEG, or "" for one that is."""
    keys = _keys(path)
    if not keys:
        return f"{path}: holds no raw EEG. Add SEED's Preprocessed_EEG, or read its features as the dataset seed."
    if keys[-1][0] > SEED.clips:
        return f"{path}: has {keys[-1][0]} clips, so it is not SEED, which has {SEED.clips}. Add its Preprocessed_EEG."
    if not path.name[0].isdigit():
        return f"{path}: has a name in place of the subject's number. Rename it as in 1_20131027.mat."
    return ""


def _clips(path: Path, session: int) -> list[Recording]:
    """Returns a recording for each clip. They are read one at a time, since a whole file takes 340 MB.

    Raises an InputError if a clip is missing or has the wrong shape.
    """
    keys = _keys(path)
    if [number for number, _ in keys] != list(range(1, SEED.clips + 1)):
        raise damaged(path, f"it does not have one variable for each of the clips 1 to {SEED.clips}")
    fields: dict[str, Any] = {"subject": number_in(path), "session": session, "simulated": is_marked(path)}
    clips = []
    for (number, key), label in zip(keys, SEED.labels(session), strict=True):
        x = mat_variables(path, [key])[key]
        if x.ndim != 2 or len(x) != len(CHANNELS) or not x.size:
            raise InputError(f"{path}: {key} has shape {x.shape}, not (62, samples). Use the file as downloaded.")
        name = f"{path}, clip {number}"
        clips.append(
            Recording(x, float(RAW_RATE), CHANNELS, name=name, label=label, units_stated=True, **fields).stored()
        )
    return clips

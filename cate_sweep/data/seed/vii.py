"""SEED-VII: one MATLAB file for each subject, which holds all four sessions."""

from pathlib import Path

from cate_sweep.data.assemble import corpus_of_clips, without_copies
from cate_sweep.data.cache import cached
from cate_sweep.data.containers import mat_contents, mat_variables
from cate_sweep.data.corpus import BANDS, Corpus
from cate_sweep.data.dataset import Dataset, ReadRequest
from cate_sweep.data.disk import damaged, is_marked
from cate_sweep.data.downloads import number_in, own_files
from cate_sweep.data.seed.releases import CHANNELS, EYE_WIDTH, SEED_VII
from cate_sweep.data.simulator import emotion
from cate_sweep.errors import InputError

# The variables of each session. Clip numbers continue from one session to the next.
_KEYS = {
    session: [f"de_LDS_{(session - 1) * SEED_VII.clips + clip}" for clip in range(1, SEED_VII.clips + 1)]
    for session in range(1, len(SEED_VII.codes) + 1)
}


class SeedVII(Dataset):
    """SEED-VII's differential entropy: 20 subjects and 4 sessions, each of which has 5 of the 7 emotions."""

    def read(self, request: ReadRequest) -> list[Corpus]:
        paths = own_files(request, r"[0-9]{1,2}\.mat", _why_not, "EEG_features/1.mat")
        return without_copies([part for path in paths for part in cached(_features, path)])

    @classmethod
    def simulate(cls, folder: Path, small: bool, seed: int) -> None:
        emotion.write(SEED_VII, folder, small, seed)


def _why_not(path: Path) -> str:
    """Returns the message for a file that is not SEED-VII's EEG features, or "" for one that is."""
    contents = mat_contents(path)
    if any(shape[1:] == (EYE_WIDTH,) for shape, _ in contents.values()):
        return (
            f"{path}: holds SEED-VII's eye-movement features ({EYE_WIDTH} wide), not EEG. "
            "Use the file of the same name from EEG_features."
        )
    if not any(key in contents for keys in _KEYS.values() for key in keys):
        return f"{path}: lacks SEED-VII's variables, such as de_LDS_1. Use the files in EEG_features, as downloaded."
    return ""


def _features(path: Path) -> list[Corpus]:
    """Returns a corpus for each session in one subject's file.

    Raises an InputError if a clip is missing or has the wrong shape.
    """
    variables = mat_variables(path, [key for keys in _KEYS.values() for key in keys])
    sessions = {session: keys for session, keys in _KEYS.items() if any(key in variables for key in keys)}
    for key in (key for keys in sessions.values() for key in keys):
        if key not in variables:
            raise damaged(path, f"it lacks the variable {key}")
        if (shape := variables[key].shape)[1:] != (len(BANDS), len(CHANNELS)) or not shape[0]:
            raise InputError(f"{path}: {key} has shape {shape}, not (windows, 5, 62). Use the file as downloaded.")
    return [
        corpus_of_clips(
            str(path),
            [variables[key].swapaxes(1, 2) for key in keys],
            SEED_VII.labels(session),
            str(number_in(path)),
            session,
            CHANNELS,
            tuple(BANDS),
            window_seconds=SEED_VII.window_seconds,
            simulated=is_marked(path),
        )
        for session, keys in sessions.items()
    ]

"""SEED-V: one archive of pickled arrays for each subject."""

import zipfile
from pathlib import Path

import numpy as np

from cate_sweep.data.assemble import corpus_of_clips, without_copies
from cate_sweep.data.cache import cached
from cate_sweep.data.containers import pickled_arrays
from cate_sweep.data.corpus import BANDS, Corpus
from cate_sweep.data.dataset import Dataset, ReadRequest
from cate_sweep.data.disk import MARKER, NotFound, damaged, find
from cate_sweep.data.seed.releases import CHANNELS, EYE_WIDTH, SEED_V
from cate_sweep.data.seed.survey import survey
from cate_sweep.data.simulator import emotion
from cate_sweep.errors import InputError

_EYES = "eye movements"


class SeedV(Dataset):
    """SEED-V's differential entropy: 16 subjects, 3 sessions and 5 emotions."""

    def read(self, request: ReadRequest) -> list[Corpus]:
        files = survey(find(request.folder, r"[0-9]+_123\.npz"), _inspect)
        if not files:
            raise NotFound(request.name, request.folder, "EEG_DE_features/1_123.npz")
        # The download's folder of eye movements is passed over. One such file among the EEG is read, and so refused.
        folders = {file.path.parent for file in files if file.kind != _EYES}
        paths = [file.path for file in files if file.path.parent in folders or not folders]
        return without_copies([part for path in paths for part in cached(_features, path)])

    @classmethod
    def simulate(cls, folder: Path, small: bool, seed: int) -> None:
        emotion.write(SEED_V, folder, small, seed)


def _inspect(path: Path) -> tuple[str, list[int]]:
    """Returns whether the file holds EEG or eye movements, and the number of windows in each clip."""
    clips = pickled_arrays(path, "data").values()
    return _EYES if any(clip.shape[1:] == (EYE_WIDTH,) for clip in clips) else SEED_V.name, list(map(len, clips))


def _features(path: Path) -> list[Corpus]:
    """Returns a corpus for each session in one subject's file.

    Raises an InputError if clips or labels are missing or misshapen.
    """
    data, codes = pickled_arrays(path, "data"), pickled_arrays(path, "label")
    sessions = sorted({key // SEED_V.clips for key in data} & {0, 1, 2})
    keys = [session * SEED_V.clips + clip for session in sessions for clip in range(SEED_V.clips)]
    if not keys or sorted(data) != keys or sorted(codes) != keys:
        raise damaged(path, f"it has {len(data)} clips and {len(codes)} labels, not 15 of each for every session")
    for key in keys:
        _check_clip(path, key, data[key], codes[key])
    with zipfile.ZipFile(path) as archive:
        simulated = f"{MARKER}.npy" in archive.namelist()
    return [
        corpus_of_clips(
            str(path),
            [data[key].reshape(-1, len(CHANNELS), len(BANDS)) for key in keys if key // SEED_V.clips == session],
            [SEED_V.classes[int(codes[key].flat[0])] for key in keys if key // SEED_V.clips == session],
            str(int(path.stem.split("_")[0])),
            session + 1,
            CHANNELS,
            tuple(BANDS),
            window_seconds=SEED_V.window_seconds,
            simulated=simulated,
        )
        for session in sessions
    ]


def _check_clip(path: Path, key: int, data: np.ndarray, codes: np.ndarray) -> None:
    """Raises an InputError unless a clip holds EEG features, with the same valid label on each window."""
    if data.shape[1:] == (EYE_WIDTH,):
        raise InputError(
            f"{path}: holds SEED-V's eye-movement features ({EYE_WIDTH} wide), not EEG (310 wide). "
            "Use the file of the same name from EEG_DE_features."
        )
    if data.shape[1:] != (len(CHANNELS) * len(BANDS),) or not len(data):
        raise damaged(path, f"entry {key} has shape {data.shape}, not (windows, 310)")
    if codes.size != len(data) or np.ptp(codes) or codes.flat[0] not in SEED_V.classes:
        raise damaged(path, f"entry {key} does not have one label from 0 to 4 on each of its windows")

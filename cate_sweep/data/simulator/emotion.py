"""DE features like those of the SEED corpora: their lengths, labels, ranges and sources of variance."""

import pickle
from pathlib import Path

import numpy as np

from cate_sweep.data.corpus import BANDS
from cate_sweep.data.disk import MARKER
from cate_sweep.data.seed.releases import CHANNELS, SEED, SEED_IV, SEED_V, SEED_VII, Release
from cate_sweep.data.simulator.common import generator, write_mat
from cate_sweep.files import atomic

_SHAPE = (len(CHANNELS), len(BANDS))
_FACTORS = 12  # Emotion and each clip's own noise act through this many shared patterns, so a model can confuse them.
_BAND_MEANS = {
    SEED.name: (23.0, 21.0, 20.0, 18.5, 17.0),
    SEED_IV.name: (24.1, 21.9, 21.0, 19.7, 18.3),
    SEED_V.name: (9.9, 8.4, 7.3, 5.5, 3.6),
    SEED_VII.name: (9.9, 8.4, 7.3, 5.5, 3.6),  # not published, so SEED-V's
}


def write(release: Release, folder: Path, small: bool, seed: int) -> None:
    """Writes a simulated copy of a release under `folder`."""
    folder = folder / release.folder
    for subject in range(1, (6 if small else release.subjects) + 1):
        sessions = [_session(release, subject, session, small, seed) for session in range(1, len(release.codes) + 1)]
        if release is SEED_VII:
            in_order = enumerate((clip for clips in sessions for clip in clips), 1)
            write_mat(folder / f"{subject}.mat", {f"de_LDS_{number}": clip.swapaxes(1, 2) for number, clip in in_order})
            continue
        if release is SEED_V:
            _write_npz(folder / f"{subject}_123.npz", [clip for clips in sessions for clip in clips])
            continue
        for session, clips in enumerate(sessions, 1):
            place = folder / str(session) if release is SEED_IV else folder
            variables = {f"de_LDS{number}": clip.transpose(1, 0, 2) for number, clip in enumerate(clips, 1)}
            write_mat(place / f"{subject}_{release.dates[session - 1][subject - 1]}.mat", variables)
    if release is SEED:
        write_mat(folder / "label.mat", {"label": np.array(SEED.codes[:1], dtype=np.int16)})


def _session(release: Release, subject: int, session: int, small: bool, seed: int) -> list[np.ndarray]:
    """Returns the clips of one session, each as (windows, channels, bands)."""
    corpus, person, sitting = (
        (seed, release.name),
        (seed, release.name, subject),
        (seed, release.name, subject, session),
    )
    patterns = generator(seed, "patterns").normal(0, _FACTORS**-0.5, (*_SHAPE, _FACTORS))

    def shift(key: tuple[object, ...], sd: float) -> np.ndarray:
        rng = generator(*key, "shift")
        return sd * (0.8 * rng.normal(size=_SHAPE) + 0.6 * patterns @ rng.normal(size=_FACTORS))

    def emotion(key: tuple[object, ...], label: str, sd: float) -> np.ndarray:
        return generator(*key, label).normal(0, sd, _FACTORS)

    level = np.array(_BAND_MEANS[release.name]) + shift(corpus, 0.6) + shift(person, 1.1) + shift(sitting, 0.6)
    rng = generator(*sitting, "clips")
    clips = []
    for label, windows in zip(release.labels(session), release.windows[session - 1], strict=True):
        factors = emotion((seed,), label, 0.5) + emotion(corpus, label, 0.2) + emotion(person, label, 0.4)
        centre = level + 0.42 * patterns @ (factors + rng.normal(size=_FACTORS)) + rng.normal(0, 0.25, _SHAPE)
        length = -(-windows // 8) if small else windows
        # The releases are smoothed, so that a clip drifts only slightly.
        clips.append(centre + rng.normal(0, 0.08 / np.sqrt(length), (length, *_SHAPE)).cumsum(axis=0))
    return clips


def _write_npz(path: Path, clips: list[np.ndarray]) -> None:
    """Writes one subject's clips and labels in SEED-V's format, marked as simulated."""
    codes = [code for session in SEED_V.codes for code in session]
    data = {key: clip.reshape(len(clip), -1) for key, clip in enumerate(clips)}
    label = {key: np.full(len(clip), float(codes[key])) for key, clip in enumerate(clips)}
    members: dict = {MARKER: 1, "data": pickle.dumps(data, protocol=3), "label": pickle.dumps(label, protocol=3)}
    with atomic(path) as draft:
        np.savez(draft, **members)

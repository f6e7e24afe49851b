"""Small files in the formats of the emotion corpora, written without the product's simulator or its tables."""

import pickle

import numpy as np
from scipy.io import savemat

DREAMER_CHANNELS = ["AF3", "F7", "F3", "FC5", "T7", "P7", "O1", "O2", "P8", "T8", "FC6", "F4", "F8", "AF4"]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 10, shape)


def write(path, value, protocol=4):
    """Writes a MATLAB file or a pickle, by the suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".mat":
        savemat(path, value)
    else:
        path.write_bytes(pickle.dumps(value, protocol))
    return path


def deap(valence=(2, 8, 5, 6), seconds=2, seed=0):
    """One subject. Arousal is valence mirrored, dominance is always 7, and liking is valence reversed."""
    valence = np.array(valence, float)
    labels = np.transpose([valence, 10 - valence, np.full(len(valence), 7), valence[::-1]])
    return {"labels": labels, "data": noise(len(valence), 40, (3 + seconds) * 128, seed=seed)}


def cells(items):
    return np.fromiter(items, object)[:, None]


def dreamer_subject(valence=(1, 3, 5), seed=0):
    """Clip n lasts n + 1 seconds."""
    eeg = {
        "baseline": cells([4000 + noise(3 * 128, 14, seed=[seed, clip, 0]) for clip in range(len(valence))]),
        "stimuli": cells([4000 + noise((clip + 2) * 128, 14, seed=[seed, clip, 1]) for clip in range(len(valence))]),
    }
    scores = np.array(valence, np.uint8)[:, None]
    ratings = {"ScoreValence": scores, "ScoreArousal": 6 - scores, "ScoreDominance": scores // 2 + 2}
    return {"Age": "22", "Gender": "male", "EEG": eeg, "ECG": {"stimuli": cells([noise(512, 2)])}, **ratings}


def dreamer(subjects):
    return {
        "DREAMER": {"Data": cells(subjects).T, "EEG_SamplingRate": 128, "EEG_Electrodes": cells(DREAMER_CHANNELS).T}
    }


def seed_vii(seed=0, clips=range(1, 81)):
    return {f"de_LDS_{clip}": noise(2, 5, 62, seed=[seed, clip]) for clip in clips}


def seed_raw(initials="jl", seed=0):
    """Clip n lasts 1 + n % 3 seconds, and the variables are out of order."""
    clips = sorted(range(1, 16), key=str)
    return {f"{initials}_eeg{clip}": noise(62, 200 * (1 + clip % 3) + 1, seed=[seed, clip]) for clip in clips}

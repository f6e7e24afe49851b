"""Raw EEG like that of DEAP, DREAMER, FACED and SEED: an emotion changes the power of each channel's bands."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from cate_sweep.data.corpus import BANDS
from cate_sweep.data.emotion import layouts
from cate_sweep.data.emotion.ratings import RATE
from cate_sweep.data.seed.releases import CHANNELS, RAW_RATE, SEED
from cate_sweep.data.simulator.common import generator, write_mat, write_pickle

_FACTORS = 12  # Emotion and each clip's own noise act through this many shared patterns, so a model can confuse them.
_SMALL_SUBJECTS, _SMALL_SECONDS = 4, 4


class _Sitting:
    """One session of one subject, whose clips share the gain of each channel and band."""

    def __init__(self, seed: int, name: str, subject: int, session: int, channels: Sequence[str], rate: int) -> None:
        self._seed, self._person, self._rate = seed, (seed, name, subject), rate
        self.rng = generator(*self._person, session)
        # Patterns go by a channel's name, so that a model can carry them from one corpus to another.
        shape = len(BANDS), _FACTORS
        self._patterns = np.array([generator(seed, channel).normal(0, _FACTORS**-0.5, shape) for channel in channels])
        size = self._patterns.shape[:2]
        self._level = generator(*self._person).normal(0, 0.25, size) + self.rng.normal(0, 0.1, size)

    def clip(self, feelings: Iterable[str], times: int) -> np.ndarray:
        """Returns (channels, times) in microvolts: pink noise, with each band scaled by the subject's feelings."""
        factors = self.rng.normal(size=_FACTORS)
        for feeling in feelings:
            factors += generator(self._seed, feeling).normal(0, 0.7, _FACTORS)
            factors += generator(*self._person, feeling).normal(0, 0.4, _FACTORS)
        gains = np.exp(self._level + 0.25 * self._patterns @ factors)
        hertz = np.fft.rfftfreq(times, 1 / self._rate)
        band = np.searchsorted([low for low, _ in BANDS.values()][1:], hertz, side="right")
        spectrum = self.rng.standard_normal((len(gains), 2 * len(hertz)), np.float32).view(np.complex64)
        spectrum *= (gains[:, band] * np.sqrt(5 * self._rate * times / np.maximum(hertz, 1))).astype(np.float32)
        return np.fft.irfft(spectrum, times).astype(np.float64)


def write_deap(folder: Path, small: bool, seed: int) -> None:
    """Writes DEAP's Python form under `folder`, with body sensors that are far larger than the EEG."""
    onset = layouts.DEAP_BASELINE_SECONDS * RATE
    times = (_SMALL_SECONDS if small else layouts.DEAP_CLIP_SECONDS) * RATE
    for subject in range(1, (_SMALL_SUBJECTS if small else 32) + 1):
        sitting = _Sitting(seed, "deap", subject, 1, layouts.DEAP_CHANNELS + layouts.DEAP_SENSORS, RATE)
        ratings = _ratings((seed, "deap"), subject, layouts.DEAP_RATINGS, clips=40, highest=9, decimals=2)
        data = np.array(
            [np.hstack([sitting.clip([], onset), sitting.clip(each, times)]) for each in _feelings(ratings, middle=5)]
        )
        data[:, len(layouts.DEAP_CHANNELS) :] *= 500
        arrays = {"labels": np.transpose(list(ratings.values())), "data": data}
        write_pickle(folder / "DEAP/data_preprocessed_python" / f"s{subject:02}.dat", arrays)


def write_dreamer(folder: Path, small: bool, seed: int) -> None:
    """Writes DREAMER under `folder`, with clips of unequal length and the headset's offset."""
    seconds = generator(seed, "dreamer").integers(*((3, 9) if small else (65, 394)), size=18)
    baseline_seconds, offset = 2 if small else 61, 4000
    people = []
    for subject in range(1, (_SMALL_SUBJECTS if small else 23) + 1):
        sitting = _Sitting(seed, "dreamer", subject, 1, layouts.DREAMER_CHANNELS, RATE)
        ratings = _ratings((seed, "dreamer"), subject, layouts.DREAMER_RATINGS, clips=18, highest=5, decimals=0)
        clips = zip(_feelings(ratings, middle=3), map(int, seconds), strict=True)
        eeg = {
            "baseline": _cells([offset + sitting.clip([], baseline_seconds * RATE).T for _ in seconds]),
            "stimuli": _cells([offset + sitting.clip(feelings, length * RATE).T for feelings, length in clips]),
        }
        scores = {field: ratings[name].astype(np.uint8)[:, None] for name, field in layouts.DREAMER_RATINGS.items()}
        people.append({"EEG": eeg, **scores})
    corpus = {"Data": _cells(people).T, "EEG_SamplingRate": RATE, "EEG_Electrodes": _cells(layouts.DREAMER_CHANNELS).T}
    write_mat(folder / "DREAMER/DREAMER.mat", {"DREAMER": corpus})


def write_faced(folder: Path, small: bool, seed: int) -> None:
    """Writes FACED's `Processed_data` under `folder`."""
    times = (_SMALL_SECONDS if small else layouts.FACED_CLIP_SECONDS) * layouts.FACED_RATE
    for subject in range(_SMALL_SUBJECTS if small else 123):
        sitting = _Sitting(seed, "faced", subject, 1, layouts.FACED_CHANNELS + layouts.FACED_EARS, layouts.FACED_RATE)
        clips = [sitting.clip([each, layouts.FACED_VALENCE[each]], times) for each in layouts.FACED_EMOTIONS]
        write_pickle(folder / "FACED/Processed_data" / f"sub{subject:03}.pkl", np.array(clips))


def write_seed_raw(folder: Path, small: bool, seed: int) -> None:
    """Writes SEED's `Preprocessed_EEG` under `folder`, with each file's variables in the order of their names."""
    for subject in range(1, (3 if small else SEED.subjects) + 1):
        for session, dates in enumerate(SEED.dates, 1):
            sitting, variables = _Sitting(seed, "seed-raw", subject, session, CHANNELS, RAW_RATE), {}
            for number, (label, seconds) in enumerate(zip(SEED.labels(session), SEED.windows[0], strict=True), 1):
                clip = sitting.clip([label], (seconds // 75 if small else seconds) * RAW_RATE)
                variables[f"s{subject}_eeg{number}"] = np.hstack([clip, clip[:, :1]])  # the release has a spare sample
            path = folder / "SEED/SEED_EEG/Preprocessed_EEG" / f"{subject}_{dates[subject - 1]}.mat"
            write_mat(path, dict(sorted(variables.items())))


def _ratings(
    corpus: tuple[int, str], subject: int, names: Iterable[str], clips: int, highest: int, decimals: int
) -> dict[str, np.ndarray]:
    """Returns one subject's ratings by clip. Some lie on the scale's middle, and subject 2 always feels dominant."""
    middle, ratings = (1 + highest) / 2, {}
    for name in names:
        films = generator(*corpus, name).permutation(np.linspace(1, highest, clips))
        own = (films + generator(*corpus, name, subject).normal(0, highest / 8, clips)).round(decimals)
        ratings[name] = np.where(abs(own - middle) < 0.3, middle, own).clip(1, highest)
    if subject == 2:
        ratings["dominance"] = ratings["dominance"].clip(middle + 1)
    return ratings


def _feelings(ratings: Mapping[str, np.ndarray], middle: float) -> list[list[str]]:
    """Returns what a subject felt in each clip. Valence has the names of SEED's classes, and so their patterns."""
    names = {"valence": ("negative", "positive"), "arousal": ("calm", "excited"), "dominance": ("meek", "dominant")}
    by_rating = [np.where(ratings[rating] >= middle, high, low) for rating, (low, high) in names.items()]
    return np.transpose(by_rating).tolist()


def _cells(items: Sequence[object]) -> np.ndarray:
    """Returns what SciPy writes as a MATLAB column of cells."""
    return np.fromiter(items, object)[:, None]

"""Raw EEG like that of the BCI competition: imagining a movement damps the rhythm over its part of the cortex."""

from pathlib import Path

import numpy as np

from cate_sweep.data.bci.competitions import (
    BCI_2A,
    CLIP_SECONDS,
    EOG_CHANNELS,
    FIRST_CUE,
    HIDDEN_CUE,
    NEW_RUN,
    RATE,
    TRIAL_START,
    Competition,
)
from cate_sweep.data.simulator.common import generator, write_mat
from cate_sweep.data.simulator.gdf import write_gdf

_SOURCES = ("C4", "C3", "CZ", "FCZ")  # Each class damps the rhythm under one of these electrodes.
_TRIAL = 8 * RATE
_GAP = 100  # missing samples between runs


def write(competition: Competition, folder: Path, small: bool, seed: int) -> None:
    """Writes a simulated copy of the dataset under `folder`, as GDF files with their label files."""
    name = competition.name
    folder = folder / f"BCICIV_{name[-2:]}_gdf"
    names = [f"EEG-{channel}" for channel in competition.channels] + [f"EOG-{n + 1}" for n in range(EOG_CHANNELS)]
    for subject in range(1, (3 if small else 9) + 1):
        for session in competition.sessions["T"] + competition.sessions["E"]:
            runs, trials = _size(competition, session, small)
            rng = generator(seed, name, subject, session)
            classes = np.stack([rng.permutation(trials) % competition.classes for _ in range(runs)])
            mixing = _mixing(competition, generator(seed, name, subject), rng)
            x = np.full((runs, trials * _TRIAL + _GAP, len(names)), np.nan, dtype=np.float32)
            events = []
            for run, order in enumerate(classes):
                x[run, :-_GAP] = _run(competition, order, mixing, rng)
                events.append((run * x.shape[1], NEW_RUN))
                for trial, index in enumerate(order.tolist()):
                    start = run * x.shape[1] + trial * _TRIAL
                    cue = FIRST_CUE + index if session in competition.sessions["T"] else HIDDEN_CUE
                    events += [(start, TRIAL_START), (start + competition.cue_seconds * RATE, cue)]
            stem = competition.gdf_stem(subject, session)
            write_gdf(folder / f"{stem}.gdf", x.reshape(-1, len(names))[:-_GAP], RATE, names, events)
            write_mat(folder / "true_labels" / f"{stem}.mat", {"classlabel": classes.reshape(-1, 1) + 1})


def _size(competition: Competition, session: int, small: bool) -> tuple[int, int]:
    """Returns the number of runs, and of trials in each."""
    if competition is BCI_2A:
        return (2, 16) if small else (6, 48)
    return (2, 6) if small else (6, 20) if session <= 2 else (4, 40)


def _mixing(competition: Competition, person: np.random.Generator, sitting: np.random.Generator) -> np.ndarray:
    """Returns the microvolts on each channel from each rhythm and, in the last row, from its own noise."""
    count = len(competition.channels)
    centres = np.array([competition.channels.index(source) for source in _SOURCES[: competition.classes]])
    spread = np.exp(-np.abs(np.arange(count + EOG_CHANNELS) - centres[:, None]) * (8 / count) ** 0.5)
    mixing = np.vstack([6 * (spread + person.normal(0, 0.1, spread.shape)), np.full(count + EOG_CHANNELS, 8)])
    # A cap never sits twice in the same place, with the same contact.
    return mixing * np.exp(sitting.normal(0, 0.15, count + EOG_CHANNELS) + sitting.normal(0, 0.15, (len(mixing), 1)))


def _run(competition: Competition, order: np.ndarray, mixing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns one run as (times, channels) in microvolts, with a trial for each class index in `order`."""
    from scipy.signal import butter, lfilter

    times, cue = len(order) * _TRIAL, competition.cue_seconds * RATE
    rhythms = lfilter(*butter(2, (9, 13), "bandpass", fs=RATE), rng.normal(size=(competition.classes, times)))
    strength = np.exp(rng.normal(0, 0.2, (competition.classes, len(order), 1))).repeat(_TRIAL, axis=2)
    strength[order, np.arange(len(order)), cue : cue + CLIP_SECONDS * RATE] *= 0.5
    rhythms *= strength.reshape(rhythms.shape) / rhythms.std()
    noise = lfilter([0.44], [1, -0.9], rng.standard_normal((mixing.shape[1], times), dtype=np.float32))
    return rhythms.T @ mixing[:-1] + noise.T * mixing[-1]

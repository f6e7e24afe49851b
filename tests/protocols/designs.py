"""Made-up corpora of any design, with the fingerprints and drift of real EEG, and a class signal only on request."""

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.protocols.request import Request
from cate_sweep.space import Task

CHANNELS, BANDS = ("F3", "F4", "O1", "O2"), ("theta", "alpha", "beta")
N_FEATURES = len(CHANNELS) * len(BANDS)


def corpus_of(*subjects, windows=3, signal=0.0, spacing=None, seed=0, name="target"):
    """Each subject is a text such as "abab|abab/baba": a letter a clip, | between recordings and / between sessions.

    A window lasts one second, and clips start `spacing` seconds apart: below `windows`, they overlap.
    """
    rng, rows, x, names = np.random.default_rng(seed), [], [], []
    spacing = spacing or windows
    patterns = dict(zip("abcd", np.random.default_rng(99).normal(size=(4, N_FEATURES)), strict=True))
    for subject, text in enumerate(subjects, start=1):
        person = rng.normal(size=N_FEATURES)
        for session, recordings in enumerate(text.split("/"), start=1):
            sitting, clip = person + rng.normal(size=N_FEATURES), 0
            for labels in recordings.split("|"):
                size = spacing * len(labels) + windows, N_FEATURES
                drift = rng.normal(size=size).cumsum(axis=0) * 2 / np.sqrt(size[0])
                seconds = sitting + rng.normal(size=N_FEATURES) + drift + 0.3 * rng.normal(size=size)
                for place, label in enumerate(labels):
                    clip += 1
                    times = range(place * spacing, place * spacing + windows)
                    x.append(seconds[times] + 0.3 * rng.normal(size=N_FEATURES) + signal * patterns[label])
                    rows += [
                        (str(subject), session, clip, at, label, len(names), time) for at, time in enumerate(times)
                    ]
                names.append(f"file{len(names) + 1}")
    *columns, recording, start = map(np.array, zip(*rows, strict=True))
    x = np.concatenate(x).reshape(-1, len(CHANNELS), len(BANDS)).astype(np.float32)
    times = {"start": start.astype(float), "stop": start + 1.0}
    return Corpus(name, x, *columns, CHANNELS, BANDS, recordings=tuple(names), recording=recording, **times)


def splits_of(protocol, target, source=None, subjects=None, sessions=None, notes=None, **task):
    corpora = {"target": target, "source": source}
    task = Task(target="target", source=source and "source", **task)
    note = (notes if notes is not None else []).append
    return list(protocol.splits(Request(task, subjects, sessions, lambda name, _: corpora[name], note=note)))


def clips_of(split, rows):
    """The clips' numbers, where the rows are those of one session."""
    return np.unique(split.view.corpus.clip[rows]).tolist()

"""Every design, under every protocol: noise scores at chance or is refused, and a real signal is found."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cate_sweep.errors import Mismatch
from cate_sweep.protocols import PROTOCOLS
from tests.protocols.designs import corpus_of, splits_of

N_SUBJECTS = 40


def drawn(rng, labels):
    return "".join(rng.permutation(list(labels)))


def blocks(rng, count):
    return "".join(label * rng.integers(3, 6) for _ in range(count) for label in drawn(rng, "ab"))


# One session of one subject. It gets the subject's number, for designs in which that decides the label.
DESIGNS = {
    "random order": lambda rng, _: drawn(rng, "ab" * 10),
    "imbalance": lambda rng, _: drawn(rng, "aaaab" * 6),
    "overlap": lambda rng, _: "|".join(drawn(rng, "aaab" * 8) for _ in range(2)),
    "short runs": lambda rng, _: "|".join(drawn(rng, "ab" * 4) for _ in range(3)),
    "blocks": lambda rng, _: blocks(rng, 5),
    "recordings of one class": lambda rng, _: "|".join(label * 3 for label in drawn(rng, "ab" * 4)),
    "recordings of mostly one class": lambda rng, _: "|".join(
        drawn(rng, each * 8 + "ab") for each in drawn(rng, "aabb")
    ),
    "one recording a class": lambda rng, _: "|".join(drawn(rng, "ab")),
    "one recording a class, in clips": lambda rng, _: "|".join(label * 8 for label in drawn(rng, "ab")),
    "one stretch a class": lambda rng, _: "".join(label * 8 for label in drawn(rng, "ab")),
    "one label a subject": lambda _, subject: "ab"[subject < N_SUBJECTS // 2] * 4,
    "few patients": lambda _, subject: "ab"[subject % 4 == 0] * 4,
}
WITHIN = {
    "folds": ("within-session", {}),
    "shuffled folds": ("within-session", {"shuffle": True}),
    "last third": ("cross-corpus", {}),
    "calibration": ("leave-one-subject-out", {"calibration_clips": 2}),
}
SESSIONS = {"sessions": ("cross-session", {})}
ACROSS = {"subjects": ("leave-one-subject-out", {}), "folds of subjects": ("cross-subject", {})}
SETTINGS = WITHIN | SESSIONS | ACROSS
# Those that must accept a design, and no others. Where a design is not named, all must.
ACCEPTING = {
    **{name: SESSIONS | ACROSS for name in DESIGNS if name.startswith(("one recording", "one stretch"))},
    **dict.fromkeys(["one label a subject", "few patients"], ACROSS),
}


def balanced_accuracies(splits):
    """Of the nearest neighbour, which finds any fingerprint, and of a ridge, which leans to the larger class."""
    truths, guesses = [], []
    for split in splits:
        (train, _, test), y = (x.reshape(len(x), 12) for x in split.samples()), split.labels(split.train)
        weights = np.linalg.solve(train.T @ train + 1e3 * np.eye(12), train.T @ (y - y.mean()))
        guesses.append([y[cdist(test, train).argmin(axis=1)], test @ weights + y.mean() > 0.5])
        truths.append(split.labels(split.test))
    if len(set(truths[0])) == 1:  # pooled over subjects, as a summary does
        truths, guesses = [np.concatenate(truths)], [np.concatenate(guesses, axis=1)]
    recalls = [
        (np.array(guessed)[:, truth == label] == label).mean(axis=1)
        for truth, guessed in zip(truths, guesses, strict=True)
        for label in (0, 1)
    ]
    return np.mean(recalls, axis=0)


def scores(design, setting, signal, seed, n_subjects=N_SUBJECTS):
    name, params = SETTINGS[setting]
    rng, n_sessions = np.random.default_rng(seed), 2 if setting in SESSIONS else 1
    subjects = range(0, N_SUBJECTS, N_SUBJECTS // n_subjects)
    texts = ["/".join(DESIGNS[design](rng, subject) for _ in range(n_sessions)) for subject in subjects]
    corpus = corpus_of(*texts, windows=2, signal=signal, spacing=1 if design == "overlap" else None, seed=seed)
    source = corpus_of("abab", seed=seed + 1, name="source") if name == "cross-corpus" else None
    return balanced_accuracies(splits_of(PROTOCOLS[name](**params), corpus, source))


def test_every_protocol_is_tried():
    assert {name for name, _ in SETTINGS.values()} == set(PROTOCOLS)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("design", DESIGNS)
def test_noise_scores_at_chance_or_is_refused(design, setting):
    if setting not in ACCEPTING.get(design, SETTINGS):
        with pytest.raises(Mismatch):
            scores(design, setting, signal=0, seed=0)
        return
    n_draws = 6 if design in ACCEPTING and setting in ACROSS else 1  # there, a subject gives only one or two guesses
    found = np.mean([scores(design, setting, signal=0, seed=seed) for seed in range(n_draws)], axis=0)
    # Beside a held-out block always lie blocks of the other class, so there drift misleads a model and never helps.
    lowest = 0.2 if design == "blocks" and setting in ("folds", "shuffled folds") else 0.4
    assert lowest < found.min() and found.max() < 0.58
    assert scores(design, setting, signal=6, seed=0, n_subjects=20)[0] > 0.9

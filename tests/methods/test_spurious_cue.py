"""The objectives do what they are for, at their default weights, on simulated subjects."""

from functools import cache

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.training import Trainer
from cate_sweep.methods import find_method
from cate_sweep.methods.method import Context

CUES = np.array([2, 2, 2, -2])  # twice as strong as the true signal, and reversed in one subject
SHAPE = Shape((4, 2), n_classes=2, n_domains=len(CUES))

pytestmark = pytest.mark.parametrize("seed", range(3))


def subjects(rng, n, signatures):
    """One feature tells the class in everyone, one is the cue, and six carry a subject's signature."""
    subject = np.repeat(np.arange(len(CUES)), n)
    y = np.arange(len(subject)) % 2
    x = rng.normal(size=(len(y), *SHAPE.sample))
    x[:, 0, 0] += 2 * y - 1
    x[:, 0, 1] += (2 * y - 1) * CUES[subject]
    x[:, 1:] += signatures[subject]
    return x.astype(np.float32), y, subject


@cache
def outcome(name, seed, signature_sd):
    """On new samples: how often a linear probe of the features names the subject, and each subject's accuracy."""
    rng = np.random.default_rng(seed)
    signatures = signature_sd * rng.normal(size=(len(CUES), 3, 2))
    (x, y, subject), (new_x, new_y, new_subject) = subjects(rng, 256, signatures), subjects(rng, 500, signatures)
    (stage,) = find_method(name)(width_factor=1 / 16, epochs=20).stages(Context(has_source=False, has_domains=True))
    trainer = Trainer([Member(stage, Data(SHAPE, x, y, (256,) * len(CUES)))], seed, Options())
    list(trainer.run())
    model = stage.build(SHAPE, seed).eval().requires_grad_(False)
    model.load_state_dict({key: torch.tensor(weight) for key, weight in trainer.outcomes()[0].weights.items()})

    z, new_z = model.features(torch.tensor(x)), model.features(torch.tensor(new_x))
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)).fit(z.numpy(), subject)
    right = model.head(new_z).argmax(1).numpy() == new_y
    return probe.score(new_z.numpy(), new_subject), right.reshape(len(CUES), -1).mean(1)


@pytest.mark.parametrize("name", ["dann", "mmd", "coral"])
def test_features_hold_less_of_the_subject_than_erms(name, seed):
    probe, accuracies = outcome(name, seed, 1)
    assert probe < outcome("erm", seed, 1)[0] - 0.1
    assert accuracies.mean() > 0.8  # and not because they hold nothing


def test_group_dro_lifts_the_worst_subject(seed):
    """Without signatures, by which a model could read the cue rightly in everyone."""
    assert outcome("group_dro", seed, 0)[1].min() > outcome("erm", seed, 0)[1].min() + 0.05

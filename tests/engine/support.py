"""A small network with BatchNorm, dropout and a knob, and ways to train it."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from cate_sweep.engine.model import Model, Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.stage import Stage
from cate_sweep.engine.training import Trainer

SOLO = Options(compute_dtype="float64")
STACKED = replace(SOLO, stacked=True)
PLAIN = replace(SOLO, plain=True)


class Network(Model):
    def __init__(self, shape, dropout=0.2):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(shape.sample[0], 8), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout(dropout))
        self.head = nn.Linear(8, shape.n_classes)

    def features(self, x):
        return self.body(x)

    def loss(self, batch):
        return F.cross_entropy(self(batch.x + self.knob("noise") * torch.randn_like(batch.x)), batch.y)


def member(seed, **changes):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(90, 5))
    y = (x[:, 0] + rng.normal(size=90) > 0).astype(int)
    data = Data(Shape((5,), 2), x[:45], y[:45], (45,), validation=(x[45:70], y[45:70]), test=x[70:], keep_best=True)
    rates = {"lr": 10 ** rng.uniform(-2, -0.5), "weight_decay": rng.uniform(0, 0.1), "clip_norm": rng.uniform(0.1, 1)}
    stage = Stage("train", Network, 6, 16, plateau_patience=seed % 2, knobs={"noise": rng.uniform()}, **rates)
    return Member(replace(stage, **changes), data)


def train(members, options, seed=0):
    trainer = Trainer(members, seed, options)
    list(trainer.run())
    return trainer.outcomes()


def after(epochs, member, options):
    """The member with its checkpoint after so many epochs."""
    trainer = Trainer([member], 0, options)
    next(share for share in trainer.run() if share == epochs / member.stage.epochs)
    return replace(member, checkpoint=trainer.checkpoints()[0])


def assert_same(found, expected, tolerance=1e-11):
    assert found.epoch == expected.epoch
    np.testing.assert_array_equal(found.predictions, expected.predictions)
    for part in "weights", "history", "probabilities", "embeddings":
        torch.testing.assert_close(getattr(found, part), getattr(expected, part), atol=tolerance, rtol=0)

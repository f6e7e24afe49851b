"""The engine's invariants, on a network with BatchNorm, dropout and a knob."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from cate_sweep.engine import training
from cate_sweep.engine.model import Model, Shape, Stage
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.sampling import epoch_order
from cate_sweep.engine.step import Steps, tensors_of
from cate_sweep.engine.training import Trainer

SOLO = Options(compute_dtype="float64")
STACKED = replace(SOLO, stacked=True)


class Network(Model):
    def __init__(self, shape, dropout=0.2):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(shape.sample[0], 8), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout(dropout))
        self.head = nn.Linear(8, shape.n_classes)

    def features(self, x):
        return self.body(x)

    def loss(self, batch):
        return F.cross_entropy(self(batch.x + self.knob("noise") * torch.randn_like(batch.x)), batch.y)


class Unusual(Network):
    """A frozen body, a `forward` of its own, a draw changed in place, and a tensor made on the spot."""

    def forward(self, x):
        with torch.no_grad():
            features = self.features(x)
        return -self.head(features) + 0 * torch.arange(2)

    def loss(self, batch):
        return F.cross_entropy(self(batch.x + torch.randn_like(batch.x).mul_(0.5)), batch.y)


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


def assert_same(found, expected, tolerance=1e-11):
    assert found.epoch == expected.epoch
    np.testing.assert_array_equal(found.predictions, expected.predictions)
    for part in "weights", "history", "probabilities", "embeddings":
        torch.testing.assert_close(getattr(found, part), getattr(expected, part), atol=tolerance, rtol=0)


@pytest.mark.parametrize("options", [SOLO, STACKED, replace(STACKED, width=2)], ids=["solo", "stacked", "narrow"])
@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4), (4, 2, 0), (3, 3, 1)], ids=str)
def test_a_result_depends_on_neither_its_pack_nor_its_place(options, order):
    for seed, outcome in zip(order, train([member(seed) for seed in order], options), strict=True):
        assert_same(outcome, train([member(seed)], SOLO)[0], tolerance=1e-7 if options.stacked else 0)


def test_the_length_of_a_turn_changes_nothing(monkeypatch):
    expected = train([member(0), member(1)], SOLO)
    monkeypatch.setattr(training, "_TURN_BYTES", 2000)  # two steps, of an epoch's three
    for pair in zip(train([member(0), member(1)], SOLO), expected, strict=True):
        assert_same(*pair, tolerance=0)


def test_the_seed_changes_the_result_and_the_global_generator_does_not():
    first = train([member(0)], SOLO)[0]
    torch.manual_seed(123)
    assert_same(train([member(0)], SOLO)[0], first, tolerance=0)
    assert not np.allclose(train([member(0)], SOLO, seed=1)[0].probabilities, first.probabilities)


@pytest.mark.parametrize("options", [SOLO, STACKED], ids=["solo", "stacked"])
def test_members_resume_exactly_from_different_epochs(options):
    def after(epochs, seed):
        trainer = Trainer([member(seed)], 0, options)
        next(share for share in trainer.run() if share == epochs / 6)
        return replace(member(seed), checkpoint=trainer.checkpoints()[0])

    resumed = train([after(4, 0), member(1), after(2, 2), after(4, 3)], options)
    for pair in zip(resumed, train([member(seed) for seed in range(4)], options), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("options", [SOLO, STACKED], ids=["solo", "stacked"])
def test_a_diverging_model_leaves_its_neighbours_alone(options):
    calm, wild, other = train([member(0), member(1, lr=1e308), member(2)], options)
    assert not np.isfinite(wild.history["loss"][-1]) and len(wild.history["loss"]) == 1
    for pair in zip((calm, other), train([member(0), member(2)], options), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("seed", range(4))
def test_the_kept_weights_are_those_of_the_first_best_epoch(seed):
    best = train([member(seed)], SOLO)[0]
    assert best.epoch == np.argmax(best.history["validation_accuracy"]) + 1
    shorter = member(seed, epochs=best.epoch)
    last = train([replace(shorter, data=replace(shorter.data, keep_best=False))], SOLO)[0]
    np.testing.assert_array_equal(best.probabilities, last.probabilities)
    np.testing.assert_array_equal(best.predictions[best.epoch - 1], best.probabilities.argmax(1))


@pytest.mark.parametrize("options", [SOLO, STACKED], ids=["solo", "stacked"])
def test_an_unusual_model_trains_as_plain_pytorch_would(options):
    unusual = member(0, model=Unusual)
    first, second = train([unusual, unusual], options)
    assert_same(first, second)
    np.testing.assert_array_equal(first.probabilities.argmax(1), first.predictions[first.epoch - 1])
    start = unusual.stage.build(unusual.data.shape, 0).state_dict()
    np.testing.assert_array_equal(first.weights["body.0.weight"], start["body.0.weight"])  # no decay without a gradient


def test_tensors_that_a_model_makes_land_on_its_device():
    unusual = member(0, model=Unusual)
    model = unusual.stage.build(unusual.data.shape, 0).float()
    tensors = {name: tensor.to("meta")[None] for part in tensors_of(model) for name, tensor in part.items()}
    classes = Steps(model, stacked=True, mixed=True).classes(tensors, [torch.zeros(1, 4, 5, device="meta")])
    assert classes.is_meta and classes.shape == (1, 4)


def test_test_features_do_not_reach_the_weights():
    plain = member(0)
    changed = replace(plain, data=replace(plain.data, test=100 * plain.data.test))
    torch.testing.assert_close(train([changed], SOLO)[0].weights, train([plain], SOLO)[0].weights, atol=0, rtol=0)


def test_bfloat16_stays_near_float32_and_keeps_float32_weights():
    full, mixed = (train([member(0, lr=1e-2)], Options(compute_dtype=dtype))[0] for dtype in ("float32", "bfloat16"))
    assert mixed.weights["head.weight"].dtype == np.float32
    assert 0 < np.abs(full.history["loss"] - mixed.history["loss"]).max() < 0.01


def test_without_a_compiler_it_trains_all_the_same(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    outcome = train([member(0)], replace(SOLO, compiled=True))[0]
    assert not outcome.compiled
    assert_same(outcome, train([member(0)], SOLO)[0], tolerance=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("stacked", [True, False])
def test_cuda_graphs_agree_with_the_cpu(stacked):
    members = [member(seed, settings={"dropout": 0}, knobs={"noise": 0}) for seed in range(3)]  # a GPU draws others
    for pair in zip(train(members, replace(SOLO, device="cuda", stacked=stacked)), train(members, SOLO), strict=True):
        assert_same(*pair, tolerance=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_batches_by_domain_hold_each_domain_in_turn(seed):
    rng = np.random.default_rng(seed)
    domains, size = rng.integers(1, 40, rng.integers(2, 5)).tolist(), int(rng.integers(2, 9))
    order = epoch_order(Stage("train", Network, 1, size, by_domain=True), domains, rng)
    owners = np.repeat(np.arange(len(domains)), domains)[order].reshape(-1, len(domains), size)
    assert (owners == np.arange(len(domains))[:, None]).all()
    assert sum(domains) <= len(order) < sum(domains) + size * len(domains)


@pytest.mark.parametrize(("size", "seen"), [(32, 32), (33, 32), (34, 34), (5, 5)])
def test_an_epoch_sees_each_row_once_but_for_a_batch_of_one(size, seen):
    order = epoch_order(Stage("train", Network, 1, 16), [size], np.random.default_rng(0))
    assert len(order) == len(set(order)) == seen

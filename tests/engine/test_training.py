"""The engine's invariants, on a network with BatchNorm, dropout and a knob."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import log_loss
from torch import nn

from cate_sweep.engine import training
from cate_sweep.engine.functional import FunctionalModel, tensors_of
from cate_sweep.engine.model import Model, Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.sampling import epoch_order
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.erm import Erm
from cate_sweep.methods.method import Context
from tests.engine.support import PLAIN, SOLO, STACKED, Network, after, assert_same, member, train


class Unusual(Network):
    """A frozen body, a `forward` of its own, a draw changed in place, and a tensor made on the spot."""

    def forward(self, x):
        with torch.no_grad():
            features = self.features(x)
        return -self.head(features) + 0 * torch.arange(2)

    def loss(self, batch):
        return F.cross_entropy(self(batch.x + torch.randn_like(batch.x).mul_(0.5)), batch.y)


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


@pytest.mark.parametrize("options", [SOLO, STACKED, PLAIN], ids=["solo", "stacked", "plain"])
def test_members_resume_exactly_from_different_epochs(options):
    first, third, fourth = (after(epochs, member(seed), options) for epochs, seed in [(4, 0), (2, 2), (4, 3)])
    resumed = train([first, member(1), third, fourth], options)
    for pair in zip(resumed, train([member(seed) for seed in range(4)], options), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("options", [SOLO, STACKED, PLAIN], ids=["solo", "stacked", "plain"])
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
def test_an_unusual_model_keeps_its_forward_its_draws_and_its_frozen_weights(options):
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
    logits = FunctionalModel(model, stacked=True, mixed=True).logits(tensors, torch.zeros(1, 4, 5, device="meta"))
    assert logits.is_meta and logits.shape == (1, 4, 2)


def test_test_features_do_not_reach_the_weights():
    plain = member(0)
    changed = replace(plain, data=replace(plain.data, test=100 * plain.data.test))
    torch.testing.assert_close(train([changed], SOLO)[0].weights, train([plain], SOLO)[0].weights, atol=0, rtol=0)


def test_bfloat16_stays_near_float32_and_keeps_float32_weights():
    full, mixed = (train([member(0, lr=1e-2)], Options(compute_dtype=dtype))[0] for dtype in ("float32", "bfloat16"))
    assert mixed.weights["head.weight"].dtype == np.float32
    assert 0 < np.abs(full.history["loss"] - mixed.history["loss"]).max() < 0.01


@pytest.mark.parametrize("options", [SOLO, STACKED], ids=["solo", "stacked"])
def test_the_epoch_can_be_chosen_by_any_score(options):
    def scored(seed):
        plain = member(seed)
        return replace(plain, data=replace(plain.data, score=lambda y, p: -log_loss(y, p)))

    for seed, outcome in enumerate(train([scored(seed) for seed in range(3)], options)):
        scores, labels = outcome.history["validation_score"], member(seed).data.validation[1]
        assert outcome.epoch == np.argmax(scores) + 1
        assert scores.max() == pytest.approx(-log_loss(labels, outcome.validation_probabilities))


class Lazy:
    """Samples that can be read only a few rows at a time."""

    def __init__(self, array):
        self.shape, self._array = array.shape, array

    def __len__(self):
        return len(self._array)

    def __getitem__(self, rows):
        assert len(rows) < 45
        return self._array[rows]


@pytest.mark.parametrize("options", [SOLO, STACKED], ids=["solo", "stacked"])
def test_lazy_samples_give_the_same_result_as_arrays(options):
    def lazy(plain):
        x, y = plain.data.validation
        data = replace(plain.data, x=Lazy(plain.data.x), validation=(Lazy(x), y), test=Lazy(plain.data.test))
        return replace(plain, data=data)

    first, second = member(0), member(1)
    shared = lazy(first)
    for pair in zip(
        train([shared, lazy(second), shared], options), train([first, second, first], options), strict=True
    ):
        assert_same(*pair, tolerance=0)


class ChannelsLast(Model):
    """A convolution on a permuted input, whose output is channels-last, as in a ResNet."""

    def __init__(self, shape):
        super().__init__()
        self.body = nn.Sequential(nn.BatchNorm2d(3), nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.GroupNorm(2, 4))
        self.head = nn.Linear(4, shape.n_classes)

    def features(self, x):
        return self.body(x.movedim(-1, 1)).mean((2, 3))


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    "stage",
    [
        Stage("train", ChannelsLast, 1, 4),
        *Erm(backbone="resnet18", width_factor=1 / 16, epochs=1).stages(Context(False, False)),
    ],
    ids=["own", "resnet"],
)
def test_a_stack_gives_batch_norm_a_layout_that_cudnn_accepts(monkeypatch, stage, size):
    batch_norm = torch.batch_norm

    def like_cudnn(x, *arguments):
        torch.group_norm(x, 1)  # on a CPU too, this asks for the input's layout as cuDNN's BatchNorm does
        return batch_norm(x, *arguments)

    monkeypatch.setattr(torch, "batch_norm", like_cudnn)
    x = np.random.default_rng(0).normal(size=(8, 12, 20, 3))
    members = [Member(stage, Data(Shape(x.shape[1:], 2), x, np.arange(8) % 2, (8,), test=x))] * size
    np.testing.assert_allclose(train(members, STACKED)[0].probabilities, train(members, SOLO)[0].probabilities, 1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("stacked", [True, False])
def test_cuda_graphs_agree_with_the_cpu(stacked):
    members = [member(seed) for seed in range(3)]
    options = replace(SOLO, device="cuda", stacked=stacked, recorded=True, draws_on_cpu=True)
    for pair in zip(train(members, options), train(members, SOLO), strict=True):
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

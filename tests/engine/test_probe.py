import random
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch import nn

from cate_sweep.engine.model import Model, Shape
from cate_sweep.engine.probe import UnsupportedModelError, probe
from cate_sweep.engine.stage import Stage
from tests.engine.support import member


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return -gradient


class Network(Model):
    def __init__(self, shape, outputs=2):
        super().__init__()
        self.head = nn.Linear(3, outputs)
        self.register_buffer("mean", torch.zeros(3))

    def features(self, x):
        return x


class Reassigning(Network):
    def features(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x.mean(0)
        return x


class Renorming(Network):
    def features(self, x):
        self.head.weight.data = self.head.weight.data.renorm(2, 0, 1)
        return x


def probe_model(model, parent=None, **settings):
    return probe(Stage("train", model, 1, 32, settings), Shape((3,), 2), True, parent)


def probe_loss(loss, outputs=2):
    with patch.object(Network, "loss", lambda self, batch: loss(self(batch.x))):
        return probe_model(Network, outputs=outputs)


@pytest.mark.parametrize(
    ("loss", "reason"),
    [
        (lambda z: z[torch.randperm(len(z))].sum(), "random numbers"),
        (lambda z: (z * torch.bernoulli(z.sigmoid())).sum(), "random numbers"),
        (lambda z: z.sum() * torch.distributions.Beta(1.0, 1.0).sample(), "autograd.Function"),
        (lambda z: z.sum() if z.sum() > 0 else -z.sum(), "'if' on a tensor"),
        (lambda z: z.sum() * z.max().item(), "Python number"),
        (lambda z: z[z > 0].sum(), "depends on the data"),
        (lambda z: Reversal.apply(z).sum(), "autograd.Function"),
        (lambda z: torch.autograd.grad(z.square().sum(), z, create_graph=True)[0].sum(), "gradient of its own"),
        (lambda z: (z * torch.tensor(z.detach().numpy())).sum(), "outside PyTorch"),
        (lambda z: z.sum() * np.random.default_rng().random(), "two losses from one seed"),
        (lambda z: z.sum() * (1 + (np.random.random() < 1e-9)), "random numbers"),
        (lambda z: z.sum() * (1 + (random.random() < 1e-9)), "random numbers"),
    ],
)
def test_a_loss_that_cannot_be_stacked_takes_the_plain_step(loss, reason):
    assert reason in probe_loss(loss).plain_because


@pytest.mark.parametrize(
    ("loss", "advice"),
    [
        (lambda z: z.sum(1), "one number"),
        (lambda z: {"error": z.sum()}, "holds 'loss'"),
        (lambda z: z.detach().sum(), "no weights"),
    ],
)
def test_a_loss_that_cannot_train_is_refused(loss, advice):
    with pytest.raises(UnsupportedModelError, match=advice):
        probe_loss(loss)


def test_a_head_of_the_wrong_size_is_refused():
    with pytest.raises(UnsupportedModelError, match="must give 2 scores"):
        probe_loss(torch.sum, outputs=3)


def test_the_cost_counts_weights_and_products_of_a_whole_batch():
    cost = probe_loss(torch.sum)
    assert (cost.weights, cost.products) == (8, 32 * 3 * 2)


def changed(change):
    """Probes the network after a change to its constructor's result."""
    construct = Network.__init__

    def construct_and_change(self, shape):
        construct(self, shape)
        change(self)

    with patch.object(Network, "__init__", construct_and_change):
        return probe_model(Network)


CALLS = 0


class Counting(Network):
    calls = 0

    def features(self, x):
        self.calls += 1
        return x * (self.calls < 1000)


class CountingGlobally(Network):
    def features(self, x):
        global CALLS
        CALLS += 1
        return x * (CALLS < 1000)


class Clamping(Network):
    def features(self, x):
        with torch.no_grad():
            self.head.weight.clamp_min_(-100)  # which no first weight reaches
        return x


class AdaptingInEvaluation(Network):
    def features(self, x):
        self.mean.lerp_(x.mean(0), 0.1)
        return x - self.mean


class Aliasing(Network):
    def __init__(self, shape):
        super().__init__(shape)
        self.scores = lambda x: self.head(x)

    def forward(self, x):
        return self.scores(x) + 0 * self.head(x)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (Reassigning, "assigns to a buffer"),
        (Renorming, ".data"),
        (Clamping, "its own weights"),
        (Counting, "Python attributes"),
        (CountingGlobally, "Python attributes"),
        (AdaptingInEvaluation, "while it is evaluated"),
        (Aliasing, "other numbers"),
    ],
)
def test_state_that_a_stack_would_lose_takes_the_plain_step(model, reason):
    assert reason in probe_model(model).plain_because


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda model: model.head.register_forward_hook(lambda *_: None), "hooks"),
        (lambda model: model.head.weight.register_hook(lambda gradient: gradient.clamp(-9, 9)), "hooks"),
        (lambda model: nn.utils.parametrizations.spectral_norm(model.head), "parametrization"),
        (lambda model: setattr(model, "generator", np.random.default_rng(0)), "Python attributes"),
    ],
)
def test_hooks_parametrizations_and_generators_take_the_plain_step(change, reason):
    assert reason in changed(change).plain_because


def test_a_model_that_is_a_function_of_its_tensors_is_stacked():
    assert probe(member(0).stage, Shape((5,), 2), predicts=True).plain_because is None


class Growing(Network):
    def features(self, x):
        if not hasattr(self, "late"):
            self.late = nn.Linear(3, 3)
        return self.late(x)


def test_a_layer_that_would_never_be_trained_is_refused():
    with pytest.raises(UnsupportedModelError, match="LazyLinear"):
        probe_model(Growing)


@pytest.mark.parametrize("option", [{"class_weight": "balanced"}, {"label_smoothing": 0.1}], ids=str)
def test_an_option_that_a_loss_ignores_is_refused(option):
    assert probe(Stage("train", Network, 1, 32, **option), Shape((3,), 2), predicts=True)
    with pytest.raises(UnsupportedModelError, match="label_loss"):
        probe(member(0, **option).stage, Shape((5,), 2), predicts=True)


def test_a_stage_that_would_discard_the_one_before_is_refused():
    assert probe_model(Network, Network(None))
    with pytest.raises(UnsupportedModelError, match="takes no weight"):
        probe_model(Network, nn.Linear(3, 3))


@pytest.mark.parametrize(
    "fault",
    [
        {"data": "target"},
        {"companion": "target"},
        {"model": type("Net", (Network,), {"__qualname__": "f.<locals>.Net"})},
    ],
)
def test_a_stage_that_its_identity_would_misdescribe_is_refused(fault):
    with pytest.raises(ValueError, match=r"'source'|top of its file"):
        Stage(**{"name": "train", "model": Network, "epochs": 1, "batch_size": 2} | fault)

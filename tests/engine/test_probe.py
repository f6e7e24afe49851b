from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch import nn

from cate_sweep.engine.model import Model, Shape, Stage
from cate_sweep.engine.probe import UnsupportedModelError, probe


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
    ("loss", "advice"),
    [
        (lambda z: z[torch.randperm(len(z))].sum(), "argsort"),
        (lambda z: (z * torch.bernoulli(z.sigmoid())).sum(), "rand_like"),
        (lambda z: z.sum() * torch.distributions.Beta(1.0, 1.0).sample(), "torch.rand"),
        (lambda z: z.sum() if z.sum() > 0 else -z.sum(), "torch.where"),
        (lambda z: z.sum() * z.max().item(), r"drop \.item"),
        (lambda z: z[z > 0].sum(), "boolean indexing"),
        (lambda z: Reversal.apply(z).sum(), "detach"),
        (lambda z: torch.autograd.grad(z.sum(), z)[0].sum(), "inner autograd"),
        (lambda z: torch.tensor(z.detach().numpy()).sum(), "Stay in PyTorch"),
        (lambda z: z.sum() * np.random.default_rng().random(), "not NumPy"),
        (lambda z: z.sum(1), "one number"),
        (lambda z: {"error": z.sum()}, "holds 'loss'"),
    ],
)
def test_what_cannot_be_packed_is_told_what_to_change(loss, advice):
    with pytest.raises(UnsupportedModelError, match=advice):
        probe_loss(loss)


def test_a_head_of_the_wrong_size_is_refused():
    with pytest.raises(UnsupportedModelError, match="must give 2 scores"):
        probe_loss(torch.sum, outputs=3)


def test_the_cost_counts_weights_and_products_of_a_whole_batch():
    cost = probe_loss(torch.sum)
    assert (cost.weights, cost.products) == (8, 32 * 3 * 2)


@pytest.mark.parametrize(("model", "advice"), [(Reassigning, "in place"), (Renorming, "where it is used")])
def test_state_that_a_step_would_lose_is_refused(model, advice):
    with pytest.raises(UnsupportedModelError, match=advice):
        probe_model(model)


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

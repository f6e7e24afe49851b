import numpy as np
import pytest
import torch
from torch import nn

from cate_sweep.engine.model import Model, Shape, Stage
from cate_sweep.engine.rehearsal import Unfit, rehearse


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return -gradient


def rehearse_loss(loss, outputs=2):
    class Network(Model):
        def __init__(self, shape):
            super().__init__()
            self.head = nn.Linear(3, outputs)

        def features(self, x):
            return x

        def loss(self, batch):
            return loss(self(batch.x))

    return rehearse(Stage("train", Network, 1, 32), Shape((3,), 2), predicts=True)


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
    with pytest.raises(Unfit, match=advice):
        rehearse_loss(loss)


def test_a_head_of_the_wrong_size_is_refused():
    with pytest.raises(Unfit, match="must give 2 scores"):
        rehearse_loss(torch.sum, outputs=3)


def test_the_cost_counts_weights_and_products_of_a_whole_batch():
    cost = rehearse_loss(torch.sum)
    assert (cost.weights, cost.products) == (8, 32 * 3 * 2)

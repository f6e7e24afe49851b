"""Holding a model's loss, and its gradient, against the equations written out."""

import torch

from cate_sweep.engine.model import Batch, Shape
from cate_sweep.methods import find_method
from cate_sweep.methods.method import Context

SAMPLE = 4, 5


def model_of(name, stage=-1, n_domains=1, **params):
    """One stage's model, in float64."""
    stages = find_method(name)(**params).stages(Context(has_source=True, has_domains=n_domains > 1))
    return stages[stage].build(Shape(SAMPLE, 3, n_domains), seed=0).double()


def batch_of(n, seed=0):
    generator = torch.Generator().manual_seed(seed)
    x, other = torch.randn(2, n, *SAMPLE, generator=generator, dtype=torch.float64)
    return Batch(x, torch.randint(3, (n,), generator=generator), other, torch.zeros(()), torch.zeros(()))


def cross_entropy(logits, y):
    return -sum(torch.log(row[label].exp() / row.exp().sum()) for row, label in zip(logits, y, strict=True)) / len(y)


def loss_of(model, batch):
    """Leaves PyTorch's generator where the model found it, so that a test can repeat the model's draws."""
    torch.manual_seed(1)
    with torch.random.fork_rng(devices=[]):
        figures = model.loss(batch)
    return figures["loss"] if isinstance(figures, dict) else figures


def gradients(loss, module):
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    return torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-11)


def assert_same_loss(model, found, expected):
    assert_close(found, expected)
    assert_close(gradients(found, model), gradients(expected, model))

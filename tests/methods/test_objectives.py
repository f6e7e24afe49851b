"""The domain-generalisation losses, against their equations."""

import math
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy import stats

from cate_sweep.methods.rsc import below_top
from cate_sweep.methods.shared.beta import symmetric_beta
from cate_sweep.methods.shared.reversal import reverse_gradient
from tests.methods.literal import assert_close, assert_same_loss, batch_of, cross_entropy, gradients, loss_of, model_of

M, B = 4, 6  # domains, and samples of each
BATCH = batch_of(M * B)


def objective(name, n_domains=M, **params):
    return model_of(name, n_domains=n_domains, width_factor=1 / 16, **params)


def domain_losses(model, batch):
    return [cross_entropy(model(x), y) for x, y in zip(batch.x.split(B), batch.y.split(B), strict=True)]


def test_erm_is_the_mean_of_the_domains_losses():
    model = objective("erm")
    assert_same_loss(model, loss_of(model, BATCH), sum(domain_losses(model, BATCH)) / M)


def test_linear_starts_undecided():
    assert loss_of(model_of("linear"), BATCH).item() == pytest.approx(np.log(3))


@pytest.mark.parametrize("name", ["dann", "rsc", "mixup", "mmd", "coral", "group_dro"])
def test_objectives_start_from_erms_weights(name):
    weights = objective(name).state_dict()
    for key, weight in objective("erm").state_dict().items():
        assert torch.equal(weights[key], weight)


def test_reversal_keeps_the_value_and_turns_the_gradient():
    x = torch.tensor([1e-3, 7.0], requires_grad=True)
    turned = reverse_gradient(x, 0.25)
    assert torch.equal(turned, x)
    assert torch.autograd.grad(turned @ torch.tensor([4.0, -8.0]), x)[0].tolist() == [-1, 2]


@pytest.mark.parametrize("n_domains", [M, 1])
def test_dann_descends_to_the_saddle_point(n_domains):
    model = objective("dann", n_domains, adversary_weight=0.3)
    domains = BATCH.x.split(B) if n_domains > 1 else (BATCH.x, BATCH.other)
    whose = [place for place, x in enumerate(domains) for _ in x]
    label_loss = cross_entropy(model(BATCH.x), BATCH.y)
    domain_loss = cross_entropy(model.discriminator(model.features(torch.cat(domains))), whose)

    loss = loss_of(model, BATCH)
    assert_close(loss, label_loss + domain_loss)
    assert_close(gradients(loss, model.backbone), gradients(label_loss - 0.3 * domain_loss, model.backbone))
    assert_close(gradients(loss, model.head), gradients(label_loss, model.head))
    assert_close(gradients(loss, model.discriminator), gradients(domain_loss, model.discriminator))


def mmd(first, second):
    def mean_kernel(left, right):
        distances = torch.stack([(a - b).square().sum() for a in left for b in right])
        return sum(torch.exp(-gamma * distances) for gamma in (1e-3, 1e-2, 0.1, 1, 10, 100, 1000)).mean()

    return mean_kernel(first, first) + mean_kernel(second, second) - 2 * mean_kernel(first, second)


def coral(first, second):
    return (first.mean(0) - second.mean(0)).square().mean() + (first.T.cov() - second.T.cov()).square().mean()


@pytest.mark.parametrize("spread", [0.02, 1, 10])  # so that each of MMD's kernels counts somewhere
@pytest.mark.parametrize("distance", [mmd, coral])
def test_penalty_is_the_mean_over_pairs_of_domains(distance, spread):
    model, batch = objective(distance.__name__, penalty_weight=0.3), BATCH._replace(x=spread * BATCH.x)
    pairs = [distance(*pair) for pair in combinations(model.features(batch.x).split(B), 2)]
    expected = sum(domain_losses(model, batch)) / M + 0.3 * sum(pairs) / len(pairs)
    assert_same_loss(model, loss_of(model, batch), expected)


def test_coral_by_hand():
    z = torch.tensor([[[0.0], [2.0]], [[1.0], [5.0]]])  # means 1 and 3, variances 2 and 8
    assert objective("coral", n_domains=2).penalty(z) == 2**2 + 6**2


def test_mmd_of_large_features_survives_float32():
    z = 30 + 10 * torch.randn(M, B, 256, generator=torch.Generator().manual_seed(0))
    z[:, 1] = z[:, 0]  # as where a subject has fewer samples than a batch
    expected = np.mean([mmd(*pair) for pair in combinations(z.double(), 2)])
    assert objective("mmd").penalty(z).item() == pytest.approx(expected, rel=1e-4)


def test_group_dro_carries_its_weights_from_step_to_step():
    model, q = objective("group_dro", group_lr=2.0), torch.full([M], 1 / M, dtype=torch.float64)
    for seed in range(3):
        losses = torch.stack(domain_losses(model, batch := batch_of(M * B, seed)))
        q = q * torch.exp(2 * losses.detach())
        q = q / q.sum()
        assert_same_loss(model, loss_of(model, batch), q @ losses)


def test_group_dro_survives_losses_that_overflow_exp():
    model = objective("group_dro", group_lr=1e5)
    assert_close(loss_of(model, BATCH), max(domain_losses(model, BATCH)))


def percentile(values, dropped):
    """Interpolated in exact fractions. NumPy puts two thirds of 15 just above 10."""
    place, ordered = (1 - Fraction(dropped).limit_denominator(100)) * (len(values) - 1), np.sort(values)
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return low + float(place % 1) * (high - low)


@pytest.mark.parametrize(("drop_features", "drop_samples"), [(1 / 3, 1 / 3), (0.5, 0.1), (0, 1), (1, 0)])
def test_rsc_follows_the_gradient_and_the_percentiles(drop_features, drop_samples):
    model = objective("rsc", drop_features=drop_features, drop_samples=drop_samples)
    z, true = model.features(BATCH.x), (range(M * B), BATCH.y)
    g = torch.autograd.grad(model.head(z)[true].sum(), z)[0].numpy()
    mask = torch.tensor(np.array([row < percentile(row, drop_features) for row in g]))
    harm = (model.head(z).softmax(1) - model.head(z * mask).softmax(1))[true].detach().numpy()
    mask = mask | torch.tensor(harm < percentile(harm, drop_samples))[:, None]
    assert_same_loss(model, loss_of(model, BATCH), cross_entropy(model.head(z * mask), BATCH.y))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_rsc_percentile_on_a_value_and_on_ties(dtype):
    third = torch.tensor(1 / 3, dtype=dtype)
    assert below_top(torch.arange(256, dtype=dtype), third).sum() == 170
    assert below_top(torch.tensor([2, 0, 2, 1, 2], dtype=dtype), third).tolist() == [False, True, False, True, False]


@pytest.mark.parametrize("n_domains", [M, 1])
def test_mixup_blends_neighbours_in_a_ring(n_domains):
    model = objective("mixup", n_domains, mixup_alpha=0.7)
    found = loss_of(model, BATCH)
    x, y = (rows.split(B if n_domains > 1 else 1) for rows in (BATCH.x, BATCH.y))
    ring = torch.rand(len(x)).argsort().tolist()
    shares = symmetric_beta(torch.tensor(0.7, dtype=torch.float64), len(x))
    expected = 0
    for i, j in zip(ring, ring[1:] + ring[:1], strict=True):
        logits = model(shares[i] * x[i] + (1 - shares[i]) * x[j])
        expected += shares[i] * cross_entropy(logits, y[i]) + (1 - shares[i]) * cross_entropy(logits, y[j])
    assert_same_loss(model, found, expected / len(x))


@pytest.mark.parametrize("alpha", [0.01, 0.2, 1, 8])
def test_beta_draws_have_scipys_distribution(alpha):
    torch.manual_seed(0)
    draws, points = symmetric_beta(torch.tensor(float(alpha)), 200_000).numpy(), np.linspace(0.001, 0.999, 50)
    assert ((draws >= 0) & (draws <= 1)).all()
    np.testing.assert_allclose((draws[:, None] < points).mean(0), stats.beta.cdf(points, alpha, alpha), atol=0.005)

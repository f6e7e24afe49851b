"""NSDANet's fast form against its literal one."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.literal_nsdanet import Literal
from cate_sweep.engine.augmentation import recombine
from cate_sweep.engine.model import Batch, Shape
from cate_sweep.methods.method import Context
from cate_sweep.methods.nsdanet import Nsdanet
from cate_sweep.methods.nsdanet.convolution import MultiScale, Pooling
from cate_sweep.methods.nsdanet.discrepancy import discrepancy, nuclear_norm
from cate_sweep.methods.shared.transformer import Attention

TRANSNET = {"attention": "plain", "adaptation": False}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def close(ours, truth, tolerance=1e-9):
    torch.testing.assert_close(ours, truth, rtol=tolerance, atol=tolerance)


def build(sample, n_classes, **params):
    (stage,) = Nsdanet(**params).stages(Context(has_source=False, has_domains=False))
    return stage.build(Shape(sample, n_classes), seed=0).double()


def as_literal(name, tensor):
    """The product lays the two streams end to end, and the literal kernel has them last."""
    return tensor.view(len(tensor), 2, -1).mT if name == "fusion.0.weight" else tensor


def twins(sample, n_classes, **params):
    """Both forms with the same weights, none at its neutral first value."""
    ours = build(sample, n_classes, dropout=0, **params)
    literal = Literal(*sample, n_classes, ours.nonstationary is not None, dropout=0).double()
    literal.standardise = params.get("standardise_tokens", True)
    with torch.no_grad():
        for (name, weight), theirs in zip(ours.named_parameters(), literal.parameters(), strict=True):
            weight.add_(0.05 * torch.randn_like(weight))
            theirs.copy_(as_literal(name, weight).reshape_as(theirs))
    return ours, literal


def assert_same_gradients(ours, literal):
    for (name, weight), theirs in zip(ours.named_parameters(), literal.parameters(), strict=True):
        close(as_literal(name, weight.grad).reshape_as(theirs), theirs.grad)


def drifting(*size):
    """Far from white and from zero mean, so that the edges and the lags matter."""
    return 3 + 0.3 * torch.randn(*size, dtype=torch.float64).cumsum(-1)


def batch_of(x, y, other, step):
    return Batch(x, y, other, torch.tensor(step, dtype=x.dtype), torch.tensor(0.0))


@pytest.mark.parametrize(("channels", "classes", "depth", "weights"), [(22, 4, 4, 91_364), (3, 2, 3, 55_106)])
def test_as_transnet_it_has_the_authors_number_of_weights(channels, classes, depth, weights):
    model = build((channels, 1000), classes, depth=depth, **TRANSNET)
    assert sum(weight.numel() for weight in model.parameters()) == weights


@pytest.mark.parametrize("params", [{}, {"attention": "plain"}, {"standardise_tokens": False}], ids=str)
@pytest.mark.parametrize("sample", [(22, 1000), (3, 257), (1, 50)], ids=str)
def test_outputs_gradients_and_running_statistics_are_the_literal_ones(sample, params):
    ours, literal = twins(sample, 3, **params)
    for size in 3, 2:
        x, y = drifting(size, *sample), torch.arange(size)
        logits = [model(x) for model in (ours, literal)]
        close(*logits)
        sum(F.cross_entropy(each, y) for each in logits).backward()
    assert_same_gradients(ours, literal)
    for mine, theirs in zip(ours.state_dict().values(), literal.state_dict().values(), strict=True):
        if mine.ndim < 2:
            close(mine, theirs)
    x = drifting(2, *sample)
    close(ours.eval()(x), literal.eval()(x))


@pytest.mark.parametrize("nuisance", ["none", "offset", "mains"])
def test_folding_holds_in_float32_on_unfiltered_microvolts(nuisance):
    mains = torch.sin(2 * torch.pi * 50 / 250 * torch.arange(500))
    x = 10 * torch.randn(4, 3, 500) + {"none": 0, "offset": 5000, "mains": 1000 * mains}[nuisance]
    ours, literal = twins((3, 500), 2)
    truth = literal.spatial(torch.cat([layer(x[:, None].double()) for layer in literal.temporal], 1))[:, :, 0]
    close(ours.convolution.float()(x).double(), truth, 1e-3)


def test_a_small_variance_survives_a_large_mean():
    h = 30 + 0.01 * torch.randn(2, 4, 200)
    close(Pooling(200, 50, 15).float()(h)[:, 1].double(), h.double().unfold(-1, 50, 15).var(-1).log().mT, 1e-4)


@pytest.mark.parametrize(("scale", "sizes"), [(1, [15, 25, 51, 65]), (0.64, [9, 17, 33, 41]), (0.1, [1, 3, 5, 7])])
def test_kernels_scale_to_the_nearest_odd_size(scale, sizes):
    assert [layer.kernel_size[0] for layer in MultiScale(2, 8, scale).temporal] == sizes


@pytest.mark.parametrize("factors", [None, (torch.ones(3, 1), torch.zeros(3, 64))], ids=["plain", "neutral"])
def test_with_tau_one_and_delta_zero_attention_is_pytorchs(factors):
    ours, theirs = Attention(32, 8).double(), nn.MultiheadAttention(32, 8, batch_first=True).double()
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True)))
    x = torch.randn(3, 64, 32, dtype=torch.float64)
    close(ours(x, factors), theirs(x, x, x)[0])


@pytest.mark.parametrize("size", [(32, 4), (250, 2), (2, 5), (64, 40)], ids=str)
@pytest.mark.parametrize("spread", [1e-3, 1, 5])
def test_the_nuclear_norm_and_its_gradient_are_the_svds(size, spread):
    p = (spread * torch.randn(2, *size, dtype=torch.float64)).softmax(-1).requires_grad_()
    norms = nuclear_norm(p), torch.linalg.svdvals(p).sum(-1)
    close(*norms)
    close(*(torch.autograd.grad(norm.sum(), p) for norm in norms))


def test_the_discrepancy_of_certain_predictions_in_float32():
    diverse, collapsed = 100 * torch.eye(4).repeat(4, 1), 100 * torch.eye(4)[[0] * 16]
    close(discrepancy(diverse, collapsed), torch.tensor((4 * 4**0.5 - 16**0.5) / 16), 1e-6)
    close(discrepancy(torch.zeros(16, 4), collapsed), torch.tensor((2 - 16**0.5) / 16), 1e-6)


@pytest.mark.parametrize("step", [0, 700])
def test_the_whole_loss_and_its_gradients_are_the_literal_ones(step):
    ours, literal = twins((3, 130), 3, nwd_weight=0.7)
    x, y, target = drifting(6, 3, 130), torch.arange(6) % 3, 2 * drifting(6, 3, 130)
    with torch.random.fork_rng():
        new_x, new_y = recombine(x, y, 3, 8)
    loss = ours.loss(batch_of(x, y, target, step))["loss"]
    truth = literal.adapting_loss(torch.cat([x, new_x]), torch.cat([y, new_y]), target, step, weight=0.7)
    close(loss, truth)
    (loss + truth).backward()
    assert_same_gradients(ours, literal)


@pytest.mark.parametrize(("part", "sign"), [("head", 1), ("convolution", -1), ("encoder", -1), ("fusion", -1)])
def test_descent_widens_the_discrepancy_in_the_head_and_closes_it_in_the_features(part, sign):
    model = build((3, 130), 3, dropout=0, recombination=False)
    x, y, target = drifting(6, 3, 130), torch.arange(6) % 3, 2 * drifting(6, 3, 130)
    before = model.loss(batch_of(x, y, target, 5000))
    (before["loss"] - F.cross_entropy(model(torch.cat([x, target]))[:6], y)).backward()
    torch.optim.SGD(model.get_submodule(part).parameters(), 1e-3).step()
    assert sign * (model.loss(batch_of(x, y, target, 5000))["nwd"] - before["nwd"]) > 1e-9


def donors_of(y, n_classes, n_times=80):
    """Recombines clips whose values say which clip, channel and time they are."""
    places = torch.arange(2 * n_times).view(2, n_times)
    new_x, labels = recombine(1000 * torch.arange(len(y))[:, None, None] + places, y, n_classes, 8)
    donors = new_x // 1000
    assert (new_x % 1000 == places).all() and (donors[:, 0] == donors[:, 1]).all()
    assert (y[donors[:, 0]] == labels[:, None]).all()
    return donors[:, 0], labels


def test_recombination_draws_each_segment_evenly_from_the_class():
    y = torch.tensor([0, 1, 2, 3] * 2 + [0] * 4)
    donors, labels = map(torch.cat, zip(*(donors_of(y, 4) for _ in range(200)), strict=True))
    assert labels.bincount().tolist() == [600] * 4
    segments = donors.view(-1, 8, 10)
    assert (segments == segments[..., :1]).all()
    first_class = segments[labels == 0, :, 0]
    close(first_class.flatten().bincount()[y == 0] / first_class.numel(), torch.full([6], 1 / 6), 0.02)
    assert (first_class.diff() == 0).float().mean() == pytest.approx(1 / 6, abs=0.02)


@pytest.mark.parametrize("y", [[2, 2, 2, 2], [0, 3], [1, 1, 0, 4, 4, 4, 3]], ids=str)
def test_recombination_makes_no_clip_of_a_class_that_the_batch_lacks(y):
    donors, labels = donors_of(torch.tensor(y), 5, n_times=83)
    assert donors.shape == (len(y), 83) and set(labels.tolist()) <= set(y)

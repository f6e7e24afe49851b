"""The losses of CATE's contrastive baselines, against their equations."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from cate_sweep.methods.shared.beta import symmetric_beta
from cate_sweep.methods.shared.contrastive import nt_xent
from tests.methods.literal import assert_close, assert_same_loss, batch_of, cross_entropy, loss_of, model_of

B = 5
BATCH = batch_of(B)
SIZES = {"d_model": 12, "d_hidden": 6, "dropout": 0}


def literal_nt_xent(first, second, temperature):
    z = [*first, *second]

    def odds(i, k):
        return torch.exp(F.cosine_similarity(z[i], z[k], dim=0) / temperature)

    everyone = range(2 * B)
    shares = [odds(i, (i + B) % (2 * B)) / sum(odds(i, k) for k in everyone if k != i) for i in everyone]
    return -torch.stack(shares).log().mean()


def test_nt_xent_by_hand():
    z = torch.tensor([[3.0, 0.0], [0.0, 0.5]])  # each meets its twin at cosine 1, and two others at 0
    assert nt_xent(z, z, torch.tensor(0.5)).item() == pytest.approx(math.log(1 + 2 * math.exp(-2)))


def test_simclr():
    model, x = model_of("simclr", 0, **SIZES, temperature=0.3, gain_sd=0.2, noise_sd=0.4), BATCH.x
    found = loss_of(model, BATCH)
    views = [x * (1 + 0.2 * torch.randn(B, 4, 1, dtype=x.dtype)) + 0.4 * torch.randn_like(x) for _ in range(2)]
    z = model.projector(model.extractor(torch.cat(views)))
    assert_same_loss(model, found, literal_nt_xent(z[:B], z[B:], 0.3))


def test_contrastive_mixup_scores_both_batches():
    model, x = model_of("contrastive_mixup", 0, **SIZES, temperature=0.3, mixup_alpha=2), BATCH.x
    found = loss_of(model, BATCH)
    order, share = torch.rand(B).argsort(), symmetric_beta(torch.tensor(2, dtype=x.dtype), 1)[0]
    z = model.projector(model.extractor(torch.cat([x, share * x + (1 - share) * x[order]])))
    first, mixed = (z / z.norm(dim=1, keepdim=True)).split(B)
    logits = torch.cat([mixed @ first.T, mixed @ first[order].T], 1) / 0.3
    expected = share * cross_entropy(logits, range(B)) + (1 - share) * cross_entropy(logits, range(B, 2 * B))
    assert_same_loss(model, found, expected)


def literal_graph(layer, nodes):
    adjacency = (layer.links + layer.links.T).clamp(min=0)
    root = torch.diag((adjacency.sum(1) + 1e-10) ** -0.5)
    laplacian = torch.eye(4) - root @ adjacency @ root
    terms = [x @ layer.own.weight.T + laplacian @ x @ layer.spread.weight.T + layer.own.bias for x in nodes]
    return torch.stack(terms).relu().flatten(1)


@pytest.mark.parametrize(("stage", "contrast_weight"), [(0, 0.2), (1, 0.1)])
def test_jcfa(stage, contrast_weight):
    model, x = model_of("jcfa", stage, **SIZES, d_electrode=3, bin_prob=0.4, align_weight=0.7), BATCH.x
    found = loss_of(model, BATCH)

    spectrum = torch.tensor(np.abs(np.fft.rfft(x.numpy(), norm="ortho")))
    noisy = x + 0.1 * torch.randn_like(x)
    removed, raised, gain = (torch.rand_like(spectrum) for _ in range(3))
    fewer = torch.where(removed < 0.4, 0, spectrum)
    more = torch.where(raised < 0.4, spectrum + gain * 0.1 * spectrum.max(), spectrum)
    h_time = model.time.encoder(torch.cat([x, noisy]))
    h_frequency = model.frequency.encoder(torch.cat([spectrum, (fewer + more) / 2]))
    time = model.time.projector(h_time.flatten(1)).split(B)
    frequency = model.frequency.projector(h_frequency.flatten(1)).split(B)
    expected = contrast_weight * (literal_nt_xent(*time, 0.2) + literal_nt_xent(*frequency, 0.2))
    expected = expected + 0.7 * literal_nt_xent(time[0], frequency[0], 0.2)
    if stage:
        logits = model.head(literal_graph(model.graph, torch.cat([h_time[:B], h_frequency[:B]], 2)))
        expected = expected + cross_entropy(logits, BATCH.y)
        assert_close(model.eval()(x), logits)
    assert_same_loss(model, found, expected)


@pytest.mark.parametrize(
    ("name", "parts"),
    [("simclr", {"extractor"}), ("contrastive_mixup", {"extractor"}), ("jcfa", {"time", "frequency"})],
)
def test_fine_tuning_starts_from_the_pre_trained_weights(name, parts):
    marked = {key: torch.full_like(weight, 7) for key, weight in model_of(name, 0, **SIZES).state_dict().items()}
    model = model_of(name, 1, **SIZES)
    model.inherit(marked)
    for key, weight in model.state_dict().items():
        assert bool((weight == 7).all()) == (key.partition(".")[0] in parts), key

"""DGCNN, E2STN and the GECNN-style network, against their equations written out."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import eval_chebyt
from torch import nn

from cate_sweep.data.seed.releases import CHANNELS
from cate_sweep.engine.model import Shape
from cate_sweep.methods import find_method
from cate_sweep.methods.e2stn.networks import AttentionLayer
from cate_sweep.methods.gecnn.image import ScalpImage, positions_of
from cate_sweep.methods.method import Context
from cate_sweep.methods.shared.graph import ChebyshevConvolution, LearnedGraph
from tests.methods.literal import assert_close, assert_same_loss, batch_of, cross_entropy, loss_of, model_of

BATCH = batch_of(6)


def laplacian(graph):
    adjacency = (graph.links + graph.offset).relu()
    root = torch.diag(torch.stack([1 / (row.sum() + 1e-5).sqrt() * row.any() for row in adjacency]))
    return torch.eye(len(root)) - root @ adjacency @ root


def two_terms(convolution, x, graph):
    own, spread = convolution.mix.weight.T.chunk(2)
    return x @ own + graph @ x @ spread


def dropped(x, rate):
    return x * (torch.rand_like(x) >= rate) / (1 - rate)


def test_dgcnn_has_libeers_number_of_weights():
    (stage,) = find_method("dgcnn")().stages(Context(has_source=False, has_domains=False))
    assert sum(weight.numel() for weight in stage.build(Shape((62, 5), 3), 0).parameters()) == 1_021_384


@pytest.mark.parametrize("rate", [0, 0.5])
def test_dgcnns_loss(rate):
    model = model_of("dgcnn", d_electrode=3, d_hidden=7, dropout=rate, norm_weight=0.3)
    for bias in model.bias, model.hidden.bias, model.head.bias:
        nn.init.normal_(bias)
    found = loss_of(model, BATCH)
    filtered = torch.stack([two_terms(model.convolution, x, laplacian(model.graph)) for x in BATCH.x])
    nodes = (dropped(filtered, rate) + model.bias).relu().flatten(1)
    logits = model.head(dropped(model.hidden(dropped(nodes, rate)), rate))
    norms = sum(weight.square().sum().sqrt() for weight in model.parameters())
    assert_same_loss(model, found, cross_entropy(logits, BATCH.y) + 0.3 * norms)


def test_further_terms_are_chebyshev_polynomials():
    layer, values = ChebyshevConvolution(5, 3, terms=5, bias=False).double(), np.array([-0.9, -0.2, 0.4, 1.5])
    basis = torch.linalg.qr(BATCH.x[0, :, :4]).Q

    def matrix(eigenvalues):
        return basis @ torch.diag(torch.tensor(eigenvalues)) @ basis.T

    terms = [matrix(eval_chebyt(k, values)) @ BATCH.x @ w for k, w in enumerate(layer.mix.weight.T.chunk(5))]
    assert_close(layer(BATCH.x, matrix(values)), sum(terms))


def test_a_node_without_links_is_not_amplified():
    graph = LearnedGraph(3)
    graph.load_state_dict({"links": torch.tensor([[1.0, 1, 1], [1, 1, 1], [-1, -1, -1]]), "offset": torch.zeros(1)})
    expected = torch.tensor([[2.0, -1, 0], [-1, 2, 0], [0, 0, 3]]) / 3
    torch.testing.assert_close(graph(), expected)


def test_the_attention_layer_is_pytorchs():
    layer, reference = AttentionLayer(8, 2).double(), nn.MultiheadAttention(8, 2, batch_first=True).double()
    weights = {
        "in_proj_weight": torch.cat([layer.query.weight, layer.key.weight, layer.value.weight]),
        "in_proj_bias": torch.cat([layer.query.bias, torch.ones(8), layer.value.bias]),
    }
    reference.load_state_dict(weights | layer.output.state_dict(prefix="out_proj."))
    x, memory = torch.randn(2, 3, 4, 8, dtype=torch.float64)
    attended = layer.first_norm(x + reference(x, memory, memory)[0])
    assert_close(layer(x, memory), layer.second_norm(attended + layer.feed_forward(attended)))


def e2stn_logits(model, samples):
    def nodes(x):
        links = torch.exp(x @ model.affinity.weight.T @ x.T)
        return two_terms(model.convolution, x, links / links.sum(1, keepdim=True)) + model.convolution.mix.bias

    return model.head(torch.stack([nodes(x).relu().flatten() for x in samples]))


def test_e2stns_loss():
    weights = {"content_weight": 0.3, "style_weight": 0.5, "identity_weight": 0.7}
    model = model_of("e2stn", d_electrode=8, heads=2, d_hidden=7, dropout=0, **weights)
    s, t, transfer = BATCH.x, BATCH.other, model.transfer

    def g(content, style):
        tokens = transfer.content_encoder(content)
        for layer in transfer.decoder:
            tokens = layer(tokens, transfer.style_encoder(style))
        return transfer.output(tokens)

    def error(a, b, statistic=lambda maps: maps):
        a, b, total = a[:, None], b[:, None], 0
        for block in model.loss_network.blocks:
            a, b = block(a).relu(), block(b).relu()
            total += (statistic(a.flatten(2)) - statistic(b.flatten(2))).square().mean() / 3
        return total

    def sd(maps):
        return ((maps - maps.mean(2, keepdim=True)).square().mean(2) + 1e-5).sqrt()

    u = g(s, t)
    style = error(u, t, lambda maps: maps.mean(2)) + error(u, t, sd)
    expected = cross_entropy(e2stn_logits(model, u), BATCH.y) + cross_entropy(e2stn_logits(model, s), BATCH.y)
    expected += 0.3 * error(u, s) + 0.5 * style + 0.7 * (error(g(s, s), s) + error(g(t, t), t))
    assert_same_loss(model, loss_of(model, BATCH), expected)
    assert not any(weight.requires_grad for weight in model.loss_network.parameters())


def test_e2stns_classifier_alone_starts_from_the_same_weights():
    alone, whole = model_of("e2stn", transfer=False, dropout=0), model_of("e2stn", dropout=0)
    assert_close(loss_of(alone, BATCH), cross_entropy(e2stn_logits(whole, BATCH.x), BATCH.y))


def test_gecnns_loss():
    model = model_of("gecnn", image_size=32, width_factor=1 / 8, position_noise=0.4, dropout=0.5)
    found = loss_of(model, BATCH)
    moved = model.image.electrodes + 0.4 * torch.randn(4, 2, dtype=torch.float64)
    gaussians = torch.stack([(-(model.image.pixels - place).square().sum(1) / (2 * 0.5**2)).exp() for place in moved])
    maps = torch.einsum("ncb,cp->nbp", BATCH.x, gaussians / gaussians.sum(0)).reshape(6, 5, 32, 32)
    for convolution, norm, *_ in model.trunk[:4], model.trunk[4:]:
        maps = F.max_pool2d(norm(convolution(maps)).relu(), 2)
    local = (maps * model.attention(maps).sigmoid()).mean((2, 3))
    regions = torch.stack([maps[..., i : i + 2, j : j + 2].mean((2, 3)) for i in (0, 2, 4, 6) for j in (0, 2, 4, 6)], 1)
    between = (two_terms(model.convolution, regions, laplacian(model.graph)) + model.convolution.mix.bias).relu()
    logits = model.head[1](dropped(torch.cat([local, between.flatten(1)], 1), 0.5))
    assert_same_loss(model, found, cross_entropy(logits, BATCH.y))


def test_seeds_electrodes_lie_as_on_its_cap():
    places = dict(zip(CHANNELS, positions_of(CHANNELS), strict=True))
    for axis, row in (0, "T7 C5 C3 C1 CZ C2 C4 C6 T8"), (0, "CB1 O1 OZ O2 CB2"), (1, "OZ POZ PZ CPZ CZ FCZ FZ FPZ"):
        assert np.all(np.diff([places[name][axis] for name in row.split()]) > 0)
    assert np.abs(places["CZ"]).max() < 0.05
    first, between, second = positions_of(["FP1", "FP1-F7", "F7"])
    np.testing.assert_allclose(between, (first + second) / 2)


def test_each_electrode_lights_its_own_place_and_moves_only_in_training():
    image = ScalpImage(Shape((62, 1), ch_names=tuple(CHANNELS)), 64).eval()
    lit = image(torch.eye(62, dtype=torch.float64)[..., None], noise=torch.tensor(9.0))[:, 0]
    rows, columns = np.rint((positions_of(CHANNELS).T + 1) / 2 * 63).astype(int)
    assert lit[:, rows, columns].argmax(0).tolist() == list(range(62))
    assert_close(lit.sum(0), torch.ones(64, 64, dtype=torch.float64))

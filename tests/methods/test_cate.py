"""A member of a pack against the paper's model, trained by PyTorch's own optimiser."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks import literal_cate as literal
from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.rng import PresampledRng
from cate_sweep.engine.training import Trainer
from cate_sweep.methods.cate import Cate
from cate_sweep.methods.method import Context

SIZES = {"d_model": 16, "d_hidden": 8, "pretrain_epochs": 3, "pretrain_batch_size": 16, "epochs": 8, "batch_size": 16}
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(40, 6, 5)), RNG.integers(3, size=40)
SOURCE = Data(Shape((6, 5)), X, 0 * Y, (40,))
TARGET = Data(Shape((6, 5), 3), X, Y, (40,), test=X[:7])
CONTEXT = Context(has_source=True, has_domains=False)


def pools():
    generator = torch.Generator().manual_seed(0)
    return tuple(draw(20_000, generator=generator, dtype=torch.float64) for draw in (torch.rand, torch.randn))


def trained(stages, data, options, inherited=None):
    """The last member's outcome, and the rows and draws of every step."""
    trainer = Trainer([Member(stage, data, inherited) for stage in stages], 0, options)
    list(trainer.run())
    return trainer.outcomes()[-1], [
        [step.inputs for step in trainer._epoch(epoch)] for epoch in range(stages[0].epochs)
    ]


def literal_views(x, config, draws):
    with PresampledRng(draws):
        nerm, wtrm = literal.nerm_view(x, config), literal.wtrm_view(x, config)
    return x if config.variant == "no_nerm" else nerm, x if config.variant == "no_wtrm" else wtrm


def literal_weights(weights, classifier):
    """Our weights under the literal model's names. Its query and key projections stay as they are."""
    names = {
        "0.": "extractor.",
        "1.block.1.": "attention.out_proj.",
        "1.norm.": "attention_norm.",
        "2.block.": "feed_forward.",
        "2.norm.": "feed_forward_norm.",
    }
    state = {name: weight.clone() for name, weight in classifier.state_dict().items()}
    for name, weight in weights.items():
        weight = torch.as_tensor(weight)
        if name.startswith("head"):
            state[name] = weight
            continue
        encoder, inner = name[:14], name[14:]
        if inner.startswith("1.block.0."):
            state[f"{encoder}attention.in_proj_{inner[10:]}"][-len(weight) :] = weight
        else:
            ours = next((prefix for prefix in names if inner.startswith(prefix)), inner[:2])
            state[encoder + names.get(ours, "norm.") + inner.removeprefix(ours)] = weight
    return state


@pytest.mark.parametrize("wavelet", ["haar", "db2", "sym4", "bior2.2"])
@pytest.mark.parametrize("rule", ["keep", "literal"])
@pytest.mark.parametrize("bands", [4, 5])
def test_views_equal_pywavelets(wavelet, rule, bands):
    config = Cate(**SIZES, wavelet=wavelet, detail_rule=rule, mask_prob=0.4, noise_cap=0.5)
    x = torch.tensor(X[..., :bands])
    with PresampledRng(pools()):
        *views, scale = config.stages(CONTEXT)[0].build(Shape((6, bands)), 0).double().views(x)
    torch.testing.assert_close(tuple(views), literal_views(x, config, pools()))
    assert scale.item() == pytest.approx(0.1 * np.abs(X[..., :bands]).mean())


def test_the_peers_haar_view_is_the_same_view():
    config, x = Cate(mask_prob=0.4), torch.tensor(X)
    with PresampledRng(pools()):
        expected = literal.wtrm_view(x, config)
    with PresampledRng(pools()):
        torch.testing.assert_close(literal.haar_view(x, config), expected)


def check_pretraining(changes, options):
    config = Cate(**SIZES, pretrain_lr=0.01, mask_prob=0.3, align_weight=2, style_weight=0.5, **changes)
    stage = config.stages(CONTEXT)[0]
    outcome, epochs = trained([Cate(**SIZES).stages(CONTEXT)[0], stage], SOURCE, options)

    network = literal.extractor(30, 16).double()
    network.load_state_dict(stage.build(SOURCE.shape, 0).extractor.state_dict())
    optimiser = torch.optim.Adam(network.parameters(), 0.01, weight_decay=config.weight_decay)
    for steps, found in zip(epochs, outcome.history["loss"], strict=True):
        total = 0
        for rows, _, *draws in steps:
            loss = literal.pretraining_loss(network, literal_views(torch.tensor(X)[rows], config, draws), config)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item() * len(rows)
        assert found == pytest.approx(total / len(X), rel=1e-9)
    for name, weight in network.state_dict().items():
        np.testing.assert_allclose(outcome.weights[f"extractor.{name}"], weight, atol=1e-9)
    return outcome


@pytest.mark.parametrize("changes", [{}, {"variant": "no_nerm"}, {"variant": "no_wtrm"}, {"gram": "sum"}], ids=str)
def test_pretraining_equals_the_literal_model(changes):
    check_pretraining(changes, Options(compute_dtype="float64", stacked=True))


def check_finetuning(variant, options):
    config = Cate(**SIZES, variant=variant, lr=0.2, fusion_ratio=0.3, dropout=0.2, plateau_patience=0)
    stage, neighbour = config.stages(CONTEXT)[-1], Cate(**SIZES, variant=variant).stages(CONTEXT)[-1]
    pretrained = literal.extractor(30, 16).double().state_dict()
    inherited = {f"extractor.{name}": weight.numpy() for name, weight in pretrained.items()}
    outcome, epochs = trained([neighbour, stage], TARGET, options, None if variant == "no_pretrain" else inherited)

    model = literal.Classifier(30, 3, config).double()
    model.load_state_dict(literal_weights(stage.build(TARGET.shape, 0).state_dict(), model))
    for encoder in model.encoders.values() if variant != "no_pretrain" else ():
        encoder.extractor.load_state_dict(pretrained)
    optimiser = torch.optim.Adam(model.parameters(), 0.2, weight_decay=config.weight_decay)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=0)
    norms = []
    for epoch, steps in enumerate(epochs):
        total = 0
        for rows, _, *draws in steps:
            with PresampledRng(draws):
                loss = F.cross_entropy(model(torch.tensor(X)[rows]), torch.tensor(Y)[rows])
            optimiser.zero_grad()
            loss.backward()
            norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0))
            optimiser.step()
            total += loss.item() * len(rows) / len(X)
        assert outcome.history["loss"][epoch] == pytest.approx(total, rel=1e-7)
        assert outcome.history["lr"][epoch] == optimiser.param_groups[0]["lr"]
        plateau.step(total)
    assert max(norms) > 1 and outcome.history["lr"][-1] < 0.2, "clipping and the schedule must both have acted"
    torch.testing.assert_close(literal_weights(outcome.weights, model), model.state_dict(), atol=1e-6, rtol=0)
    np.testing.assert_allclose(outcome.probabilities, model.eval()(torch.tensor(X[:7])).softmax(1).detach(), atol=1e-6)
    return outcome


@pytest.mark.parametrize("variant", ["full", "no_nerm", "no_wtrm", "no_pretrain"])
@pytest.mark.parametrize("stacked", [True, False])
def test_finetuning_equals_the_literal_model(variant, stacked):
    torch.manual_seed(0)
    check_finetuning(variant, Options(compute_dtype="float64", stacked=stacked))


@pytest.mark.usefixtures("compiler")
def test_compiled_pretraining_equals_the_literal_model():
    assert check_pretraining({}, Options(compute_dtype="float64", compiled=True)).compiled


@pytest.mark.slow
@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("stacked", [True, False])
def test_compiled_finetuning_equals_the_literal_model(stacked):
    torch.manual_seed(0)
    assert check_finetuning("full", Options(compute_dtype="float64", stacked=stacked, compiled=True)).compiled


def test_the_extractor_has_the_stated_size():
    model = Cate().stages(CONTEXT)[0].build(Shape((62, 5)), 0)
    assert sum(weight.numel() for weight in model.parameters()) == 310 * 256 + 256 * 256 + 4 * 256

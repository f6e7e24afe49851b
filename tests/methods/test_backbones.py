from typing import get_args

import numpy as np
import pytest
import torch

from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.probe import probe
from cate_sweep.engine.training import Trainer
from cate_sweep.methods.backbones import FeatureBackbone
from cate_sweep.methods.erm import Erm
from cate_sweep.methods.method import Context
from cate_sweep.methods.shared.generalization import BackboneClassifier
from tests.methods.literal import SAMPLE, assert_close, batch_of, gradients, loss_of, model_of

CLIP, IMAGENET = Shape((62, 250, 5), 3), Shape((224, 224, 3), 1000)
ALONE = Context(has_source=False, has_domains=False)


@pytest.mark.parametrize(
    ("backbone", "shape", "expected"),
    [
        ("mlp2", CLIP, 77_501 * 256 + 257 * 3),
        ("mlp3", CLIP, 77_501 * 256 + 257 * 256 + 257 * 3),
        ("mlp4", CLIP, 77_501 * 256 + 2 * 257 * 256 + 257 * 3),
        ("dbn", CLIP, 77_501 * 2_645 + 2_646 * 648 + 649 * 3),
        ("resnet18", IMAGENET, 11_689_512),  # torchvision's counts
        ("resnet34", IMAGENET, 21_797_672),
        ("resnet50", IMAGENET, 25_557_032),
    ],
)
def test_number_of_weights(backbone, shape, expected):
    with torch.device("meta"):
        assert sum(weight.numel() for weight in BackboneClassifier(shape, backbone, 1).parameters()) == expected


@pytest.mark.parametrize(("backbone", "billions"), [("resnet18", 1.81), ("resnet34", 3.66), ("resnet50", 4.09)])
def test_resnet_strides_give_torchvisions_count_of_products(backbone, billions):
    (stage,) = Erm(backbone=backbone, batch_size=2).stages(ALONE)
    cost = probe(stage, IMAGENET, predicts=False, is_built_in=True)
    assert cost.products / 2e9 == pytest.approx(billions, abs=0.005)


@pytest.mark.parametrize("sample", [(1, 1), (19, 5), (6, 7, 5)])
@pytest.mark.parametrize("backbone", get_args(FeatureBackbone))
def test_takes_windows_and_clips_and_tells_samples_apart(backbone, sample):
    torch.manual_seed(0)
    logits = BackboneClassifier(Shape(sample, 3), backbone, 1 / 16)(torch.randn(8, *sample))
    assert logits.shape == (8, 3)
    assert (logits.std(0) > 0).all()


@pytest.mark.parametrize("layer", [1, 2])
def test_rbm_gradient_is_the_textbook_cd1_update(layer):
    model, batch = model_of("erm", layer - 1, backbone="dbn", width_factor=0.01), batch_of(9)
    torch.manual_seed(0)
    torch.nn.init.normal_(model.visible_bias)
    found = gradients(loss_of(model, batch), model)

    v0, first = batch.x.flatten(1), model.backbone[1][0]
    if layer == 2:
        v0 = torch.sigmoid(v0 @ first.weight.T + first.bias)
    w, b, c = model.up.weight, model.visible_bias, model.up.bias
    p0 = torch.sigmoid(v0 @ w.T + c)
    v1 = (torch.rand_like(p0) < p0).double() @ w + b
    v1 = v1 if layer == 1 else torch.sigmoid(v1)
    p1 = torch.sigmoid(v1 @ w.T + c)
    assert_close(found, ((v1 - v0).mean(0), (p1.T @ v1 - p0.T @ v0) / 9, (p1 - p0).mean(0)))


def test_rbms_learn_in_turn_and_hand_their_weights_on():
    rng = np.random.default_rng(0)
    x = (rng.choice([-1, 1], (256, 2)) @ rng.normal(size=(2, 20))).reshape(-1, *SAMPLE)
    data = Data(Shape(SAMPLE), x, np.zeros(256, int), (256,))
    *rbms, last = Erm(backbone="dbn", width_factor=0.02, pretrain_lr=1e-2, pretrain_epochs=20).stages(ALONE)
    weights = [None]
    for stage in rbms:
        trainer = Trainer([Member(stage, data, weights[-1])], 0, Options())
        list(trainer.run())
        (outcome,) = trainer.outcomes()
        errors = outcome.history["reconstruction_error"]
        assert errors[-1] < errors[0] / 2
        weights.append(outcome.weights)

    model = last.build(Shape(SAMPLE, 3), seed=0)
    model.inherit({name: torch.tensor(weight) for name, weight in weights[2].items()})
    for layer in 1, 2:
        name = f"backbone.{layer}.0.weight"
        np.testing.assert_array_equal(model.state_dict()[name], weights[layer][name])

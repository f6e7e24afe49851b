"""Layers that a user's file makes only once must carry nothing from one fold to the next."""

import pytest
import torch
from torch import nn

from cate_sweep.engine.model import Model, Shape
from cate_sweep.engine.stage import Stage
from tests.estimators.support import clips, space_on, sweep

MINE = """
from torch import nn

LAYER = nn.Linear(320, 2)
nn.init.zeros_(LAYER.weight), nn.init.zeros_(LAYER.bias)

def stacked(n_outputs):
    return nn.Sequential(nn.Flatten(), LAYER)

def plain(n_outputs):
    (network := stacked(n_outputs)).register_forward_hook(lambda *_: None)
    return network
"""


@pytest.mark.parametrize("name", ["stacked", "plain"])
def test_noise_scores_at_chance_with_a_layer_from_the_top_of_the_file(tmp_path, name):
    (tmp_path / "mine.py").write_text(MINE)
    space = space_on(tmp_path, clips(signal=0, per_class=45), f"mine.py:{name}", {"epochs": 20, "lr": 0.01})
    assert sweep(space).trials().accuracy.mean() < 0.7  # sharing the layer gives 1.0


LAYER, NORM, VALUES, ACTIVATION = nn.Linear(2, 2), nn.BatchNorm1d(2, affine=False), torch.ones(2), nn.ReLU()


class Borrower(Model):
    def __init__(self, shape):
        super().__init__()
        self.layers = nn.ModuleList([LAYER, NORM, ACTIVATION, nn.Linear(2, 2)])
        self.again, self.gain = LAYER, nn.Parameter(VALUES)


def test_each_kind_of_shared_state_is_copied_and_nothing_else():
    stage, shape = Stage("train", Borrower, epochs=1, batch_size=2), Shape((2,), 2)
    weight, model = LAYER.weight.detach().clone(), stage.construct(shape, seed=0)
    assert stage.copied_parts(shape) == ("layers.0", "layers.1", "again", "gain")
    assert model.again is model.layers[0] and torch.equal(model.again.weight, weight)
    for tensor in model.state_dict().values():
        tensor.add_(1)
    assert torch.equal(LAYER.weight, weight) and not NORM.running_mean.any() and VALUES.tolist() == [1, 1]

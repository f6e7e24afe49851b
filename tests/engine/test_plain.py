"""The engine's invariants on the plain step, with models that do what a stack cannot."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from cate_sweep.engine import training
from cate_sweep.engine.pack import Options
from tests.engine.support import PLAIN, Network, after, assert_same, member, train


class Drawing(Network):
    """Draws from every global generator, in its constructor and in evaluation too."""

    def __init__(self, shape):
        super().__init__(shape)
        self.gain = 1 + np.random.random() + random.random()

    def features(self, x):
        noise = torch.bernoulli(torch.full_like(x, 0.5)) * np.random.random() * random.random()
        return self.body(self.gain * x + noise)


class Adapting(Network):
    """Learns from every batch that it sees, in a buffer, a tensor, a number and a weight."""

    def __init__(self, shape):
        super().__init__(shape)
        self.register_buffer("mean", torch.zeros(5))
        self.last, self.largest = None, 1.0

    def features(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x.mean(0)
        self.last = x[0] if self.last is None else (self.last + x[0]) / 2
        self.largest = max(self.largest, x.max().item())
        self.head.bias.data[0] += 0.01 * x.mean()
        return self.body((x - self.mean + 0.1 * self.last) / self.largest)


class Remembering(Network):
    """Keeps a list, which no checkpoint can hold."""

    def __init__(self, shape):
        super().__init__(shape)
        self.bank = []

    def features(self, x):
        self.bank.append(x.mean(0))
        return self.body(x - torch.stack(self.bank).mean(0))


class Unfreezing(Network):
    def __init__(self, shape):
        super().__init__(shape)
        self.body.requires_grad_(False)

    def loss(self, batch):
        if batch.step == 4:
            self.body.requires_grad_(True)
        return super().loss(batch)


@pytest.mark.parametrize("model", [Drawing, Adapting, Remembering, Unfreezing])
def test_a_result_depends_on_neither_its_pack_nor_a_resume_nor_the_global_generators(model, monkeypatch):
    alone = [train([member(seed, model=model)], PLAIN)[0] for seed in range(3)]
    members = [member(0, model=model), after(1, member(1, model=model), PLAIN), after(4, member(2, model=model), PLAIN)]
    assert bool(members[2].checkpoint) == (model is not Remembering)
    monkeypatch.setattr(training, "_TURN_STEPS", 2)  # of an epoch's three
    for seed in torch.manual_seed, np.random.seed, random.seed:
        seed(123)
    for pair in zip(train(members, PLAIN), alone, strict=True):
        assert_same(*pair, tolerance=0)
    assert not np.allclose(train(members[:1], PLAIN, seed=1)[0].probabilities, alone[0].probabilities)


@pytest.mark.parametrize("model", [Adapting, Remembering])
def test_test_features_reach_neither_the_weights_nor_the_choice_of_the_epoch(model):
    usual = member(0, model=model)
    first, second = train([usual, replace(usual, data=replace(usual.data, test=100 * usual.data.test))], PLAIN)
    torch.testing.assert_close((first.weights, first.history), (second.weights, second.history), atol=0, rtol=0)


class Scripted(Network):
    def __init__(self, shape):
        super().__init__(shape)
        self.body = torch.jit.script(self.body)


needs_torchscript = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("model", [Network, Adapting, pytest.param(Scripted, marks=needs_torchscript)])
def test_the_reported_model_is_the_whole_state_of_its_best_epoch(model):
    best = train([member(0, model=model)], PLAIN)[0]
    shorter = member(0, model=model, epochs=best.epoch)
    last = train([replace(shorter, data=replace(shorter.data, keep_best=False))], PLAIN)[0]
    assert best.epoch < 6
    torch.testing.assert_close((best.weights, best.probabilities), (last.weights, last.probabilities), atol=0, rtol=0)


def test_bfloat16_stays_near_float32_and_keeps_float32_weights():
    full, mixed = (
        train([member(0, lr=1e-2)], Options("cpu", dtype, plain=True))[0] for dtype in ("float32", "bfloat16")
    )
    assert mixed.weights["head.weight"].dtype == np.float32
    assert 0 < np.abs(full.history["loss"] - mixed.history["loss"]).max() < 0.02


class Spectral(Network):
    def __init__(self, shape):
        super().__init__(shape)
        self.filter = nn.Parameter(torch.ones(5, dtype=torch.complex64))

    def features(self, x):
        z = self.body(x)
        z.detach().numpy()  # which has no bfloat16
        return torch.fft.irfft(torch.fft.rfft(z) * self.filter)


def test_a_model_that_fails_in_bfloat16_trains_in_float32_and_says_so():
    trainer = training.Trainer([member(0, model=Spectral)], 0, Options(compute_dtype="bfloat16", plain=True))
    list(trainer.run())
    (outcome,), (notice,) = trainer.outcomes(), trainer.notices
    assert notice.startswith("Spectral trains in float32") and outcome.weights["filter"].imag.any()
    assert_same(outcome, train([member(0, model=Spectral)], Options(plain=True))[0], tolerance=0)

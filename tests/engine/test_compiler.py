"""Compiled steps: their inputs, their cache, and what happens where compiling fails."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from cate_sweep.engine import compiler, steps
from cate_sweep.engine.training import Trainer
from cate_sweep.files import cache_folder
from tests.engine.support import SOLO, STACKED, Network, assert_same, member, train


def key_of(function):
    return compiler._cache_key(lambda tensors: [function(*tensors)], [torch.ones(3), torch.ones(3)])


def gradient_times(factor):
    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            return factor * gradient

    return lambda a, b: torch.autograd.grad(Scaled.apply(a := a.detach().requires_grad_()).sum(), a)[0]


def test_the_cache_key_follows_the_operations_and_not_the_code():
    assert key_of(lambda a, b: a * 2 + b) == key_of(lambda x, y: torch.add(x.mul(2), y))
    functions = [
        lambda a, b: a * 2 + b,
        lambda a, b: a * 3 + b,
        lambda a, b: b * 2 + a,
        lambda a, b: torch.add(a * 2, b, alpha=2),
        lambda a, b: a * torch.tensor([1.0, 2.0, 3.0]),
        lambda a, b: a * torch.tensor([1.0, 2.0, 4.0]),
        lambda a, b: (a * 2, a + b)[0],
        lambda a, b: (a * 2, a + b)[1],
        gradient_times(1),
        gradient_times(-1),
    ]
    assert len(set(map(key_of, functions))) == len(functions)


@pytest.mark.parametrize("options", [SOLO, STACKED], ids=["solo", "stacked"])
def test_a_compiled_step_gets_only_the_layouts_that_it_was_compiled_for(monkeypatch, options):
    calls = []

    def compile_function(function, example):
        """Like compiled code, its result reads each input with the example's strides."""

        def compiled(tensors):
            calls.append(tensors)
            return function(
                [each.as_strided(like.shape, like.stride()) for each, like in zip(tensors, example, strict=True)]
            )

        return compiled

    def in_matlabs_order(plain):
        return replace(plain, data=replace(plain.data, x=np.asfortranarray(plain.data.x)))

    monkeypatch.setattr(steps, "compile_function", compile_function)
    members = [member(0), member(1), member(2)]
    found = train([in_matlabs_order(members[0]), *members[1:]], replace(options, compiled=True, width=2))
    assert len(calls) >= 24 and all(outcome.compiled for outcome in found)
    for pair in zip(found, train(members, replace(options, width=2)), strict=True):
        assert_same(*pair, tolerance=0)


@pytest.mark.parametrize(("program", "cause"), [("no-such-compiler", "no C++ compiler"), ("false", "ValueError: no")])
def test_a_step_that_cannot_be_compiled_trains_all_the_same_and_says_so(monkeypatch, program, cause):
    def fail(*arguments):
        raise ValueError("no\nand a hundred lines more")

    monkeypatch.setenv("CXX", program)
    monkeypatch.setattr(compiler, "_loaded", {})
    monkeypatch.setattr(compiler, "_build_library", fail)
    trainer = Trainer([member(0), member(1)], 0, replace(SOLO, compiled=True))
    list(trainer.run())
    (notice,) = trainer.notices
    assert notice.startswith(f"Network trains uncompiled, which is slower: {cause}") and "\n" not in notice
    assert not trainer.outcomes()[0].compiled
    assert_same(trainer.outcomes()[0], train([member(0)], SOLO)[0], tolerance=0)


class Counting(Network):
    """It also changes a buffer of its own in place, by the batch's clock."""

    def __init__(self, shape):
        super().__init__(shape)
        self.register_buffer("total", torch.zeros(()))

    def loss(self, batch):
        self.total.add_(batch.step + batch.progress)
        return super().loss(batch)


@pytest.mark.slow
@pytest.mark.usefixtures("compiler")
def test_a_damaged_library_is_built_again(monkeypatch, tmp_path):
    monkeypatch.setenv("CATE_SWEEP_CACHE", str(tmp_path))
    (expected,) = train([member(0, model=Counting)], SOLO)
    for _ in range(2):
        monkeypatch.setattr(compiler, "_loaded", {})
        (found,) = train([member(0, model=Counting)], replace(SOLO, compiled=True))
        assert found.compiled
        assert_same(found, expected, tolerance=1e-7)
        (library,) = (path for path in cache_folder("compiled").glob("*/*.so") if path.parent.name != "inductor")
        library.unlink()
        library.write_bytes(b"damaged")


@pytest.mark.slow
@pytest.mark.usefixtures("compiler")
def test_the_gpus_way_of_compiling_gives_the_same_result_on_a_cpu(monkeypatch):
    monkeypatch.setattr(compiler, "_loaded", {})
    monkeypatch.setattr(
        compiler, "_cached_library", lambda function, example, key: compiler._just_in_time(function, example)
    )
    members = [member(0, model=Counting), member(1, model=Counting)]
    for found, expected in zip(train(members, replace(STACKED, compiled=True)), train(members, SOLO), strict=True):
        assert found.compiled
        assert_same(found, expected, tolerance=1e-7)

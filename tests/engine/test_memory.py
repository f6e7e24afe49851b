"""What a step needs: memory against its estimate, frozen weights, and the number of operations."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.step_counts import count
from cate_sweep.engine.functional import FunctionalModel, tensors_of
from cate_sweep.engine.model import Batch, Model, Shape
from cate_sweep.engine.pack import Data, Member
from cate_sweep.engine.probe import probe
from cate_sweep.engine.rng import CountingRng
from cate_sweep.engine.stage import Stage
from cate_sweep.engine.steps import evaluation_rows
from cate_sweep.engine.tracing import MemoryTrace
from cate_sweep.engine.training import Trainer
from cate_sweep.methods import find_method
from cate_sweep.methods.method import Context
from tests.engine.support import SOLO, STACKED, assert_same, train
from tests.methods.test_contract import NETWORKS

CONTEXT = Context(has_source=True, has_domains=True)
WINDOW, CLIP, RAW = (62, 5), (62, 250, 5), (22, 1000)
CASES = [(name, {}, RAW if find_method(name).signal == "raw" else WINDOW) for name in NETWORKS]
CASES += [("erm", {"backbone": "mlp4"}, CLIP), ("erm", {"backbone": "dbn"}, WINDOW)]
CASES += [("erm", {"backbone": "resnet18"}, CLIP), ("simclr", {"pretrain_batch_size": 4096}, WINDOW)]
CASES += [pytest.param("erm", {"backbone": "resnet50"}, CLIP, marks=pytest.mark.slow)]
CASES += [
    pytest.param("erm", {"backbone": name}, sample, marks=pytest.mark.slow)
    for name, sample in [("resnet34", CLIP), ("resnet18", WINDOW), ("dbn", CLIP)]
]


def traced_peak(stage, shape, members, mixed, predicts):
    """Bytes a member at the peak of a whole step, or of an evaluation, at full size on a device without memory."""
    model = stage.build(shape, 0).float().to("meta")
    weights, others = (
        {name: torch.stack([tensor.detach()] * members) for name, tensor in part.items()} for part in tensors_of(model)
    )
    functional = FunctionalModel(model, stacked=True, mixed=mixed)
    with MemoryTrace() as trace:
        x, other = (torch.zeros(members, stage.batch_rows(shape), *shape.sample, device="meta") for _ in range(2))
        batch = Batch(x, x.new_zeros(x.shape[:2], dtype=torch.long), other, x.new_zeros(members), x.new_zeros(members))
        functional.gradients(weights, others, batch, CountingRng(x.new_zeros(())))
        del x, other, batch
        if predicts:
            rows = evaluation_rows(stage, shape, "cuda")
            functional.logits(weights | others, torch.zeros(members, rows, *shape.sample, device="meta"))
    return trace.peak() / members


@pytest.mark.parametrize(("name", "params", "sample"), CASES, ids=str)
def test_the_estimate_covers_the_traced_peak_of_every_built_in(name, params, sample):
    stages = find_method(name)(**params).stages(CONTEXT)
    for stage in stages:
        shape = Shape(sample, 3, (3 if sample == CLIP else 11) if stage.by_domain else 1)
        estimate = 4 * probe(stage, shape, predicts=False, is_built_in=True).working
        peak = traced_peak(stage, shape, members=2, mixed=True, predicts=stage is stages[-1])
        assert peak <= estimate <= 4 * peak


def test_the_trace_counts_neither_views_nor_freed_results():
    with MemoryTrace() as trace:
        x = torch.zeros(1000)
        for _ in range(5):
            x = (x + 1).view(10, 100).T.relu_().T.view(-1)
    assert (trace.peak(), sum(trace.sizes)) == (8000, 24_000)


class Probe(Model):
    """A linear head on a frozen body."""

    def __init__(self, shape):
        super().__init__()
        self.body = nn.Linear(5, 300).requires_grad_(False)
        self.head = nn.Linear(300, shape.n_classes)

    def features(self, x):
        return self.body(x)


class MeanTeacher(Probe):
    """A parameter without a gradient that each step changes all the same."""

    def loss(self, batch):
        self.body.bias.mul_(0.5).add_(self.head.weight.detach()[0])
        return super().loss(batch)


def members_of(model, inherited=(None,) * 3):
    x = np.random.default_rng(0).normal(size=(16, 5))
    data = Data(Shape((5,), 2), x, np.arange(16) % 2, (16,), validation=(x, np.arange(16) % 2), test=x, keep_best=True)
    return [Member(Stage("train", model, 3, 8, lr=0.01 * place), data, each) for place, each in enumerate(inherited, 1)]


def test_frozen_weights_are_counted():
    assert probe(Stage("train", Probe, 1, 8), Shape((5,), 2), predicts=True).frozen == 1800


@pytest.mark.parametrize("options", [SOLO, STACKED], ids=["solo", "stacked"])
@pytest.mark.parametrize("inherited", [None, {"body.weight": np.ones((300, 5))}], ids=["built", "inherited"])
def test_equal_frozen_weights_are_held_once_and_never_checkpointed(options, inherited):
    trainer = Trainer(members_of(Probe, [inherited] * 3), 0, options)
    held = [weights for stack in trainer._stacks for weights in (stack._learner.weights, stack._learner.reported)]
    storages = {each.frozen["body.weight"].untyped_storage() for each in held}
    assert [storage.nbytes() for storage in storages] == [8 * 1500]
    assert not any("body" in name for name in trainer.checkpoints()[0])


@pytest.mark.parametrize("options", [SOLO, STACKED], ids=["solo", "stacked"])
@pytest.mark.parametrize(
    "members",
    [members_of(MeanTeacher), members_of(Probe, [{"body.bias": np.full(300, value)} for value in (0.0, 1.0, 0.0)])],
    ids=["changed", "unequal"],
)
def test_frozen_weights_that_come_to_differ_are_not_shared(options, members):
    for found, member in zip(train(members, options), members, strict=True):
        assert_same(found, *train([replace(member)], SOLO), tolerance=1e-9)


def test_a_stacked_fine_tuning_step_of_cate_stays_within_its_budget():
    operations, moved = count(find_method("cate")().stages(CONTEXT)[-1], members=2)
    assert operations <= 320 and moved <= 130e6

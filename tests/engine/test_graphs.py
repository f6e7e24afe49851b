"""Recorded steps, with stand-ins for CUDA's graphs."""

import gc
import weakref
from dataclasses import replace
from itertools import count

import pytest
import torch

from cate_sweep.engine.training import Trainer
from tests.engine.cuda_stand_ins import Graph
from tests.engine.support import SOLO, STACKED, Network, assert_same, member, train

both_ways = pytest.mark.parametrize("options", [SOLO, STACKED], ids=["solo", "stacked"])


class Waiting(Network):
    def loss(self, batch):
        return super().loss(batch) * torch.ones(()).item()


def trained(members, options):
    trainer = Trainer(members, 0, replace(options, recorded=True))
    list(trainer.run())
    return trainer


def assert_trains_unrecorded(members, options, cause):
    trainer = trained(members, options)
    (notice,) = set(trainer.notices)
    assert "trains without CUDA graphs" in notice and cause in notice
    for pair in zip(trainer.outcomes(), train(members, options), strict=True):
        assert_same(*pair, tolerance=0)


@both_ways
def test_recording_changes_no_result(cuda_graphs, options):
    members = [member(0), member(1, lr=1e308), member(2)]
    trainer = trained(members, options)
    assert not trainer.notices
    for place in 0, 2:
        assert_same(trainer.outcomes()[place], train(members, options)[place], tolerance=0)


def test_steps_and_evaluation_are_replayed_from_one_pool(cuda_graphs):
    trained([member(0), member(1)], STACKED)
    # In six epochs, the full batch comes twelve times. The short one, the validation and the test set come six times.
    assert sorted(graph.replays for graph in cuda_graphs) == [4, 4, 4, 10]
    assert len({graph.pool for graph in cuda_graphs}) == 1


@both_ways
@pytest.mark.parametrize("lost", ["all", "mul_"], ids=["everything", "clipping"])
def test_a_recording_that_disagrees_is_not_used(cuda_graphs, monkeypatch, options, lost):
    replay = Graph.replay

    def faulty(graph):
        graph.operations = [each for each in graph.operations if lost not in ("all", each[0].overloadpacket.__name__)]
        replay(graph)

    monkeypatch.setattr(Graph, "replay", faulty)
    assert_trains_unrecorded([member(0, clip_norm=0.01), member(1)], options, "gave other numbers")


@both_ways
def test_a_step_that_waits_for_the_gpu_is_not_recorded(cuda_graphs, options):
    assert_trains_unrecorded([member(0, model=Waiting)], options, "waits for the GPU")
    assert not cuda_graphs


@both_ways
def test_a_recording_that_fails_costs_only_speed(cuda_graphs, monkeypatch, options):
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", lambda mode: None)  # it does not notice every wait
    assert_trains_unrecorded([member(0, model=Waiting)], options, "not permitted when stream is capturing")


@both_ways
@pytest.mark.parametrize("fails", [False, True], ids=["finished", "failed"])
def test_a_pack_is_freed_without_the_garbage_collector(cuda_graphs, monkeypatch, options, fails):
    trainer = Trainer([member(0), member(1)], 0, replace(options, recorded=True))
    storages = [
        weakref.ref(tensor.untyped_storage()) for stack in trainer._stacks for tensor in stack._state().values()
    ]
    replay, calls = Graph.replay, count()

    def failing(graph):
        if fails and next(calls) == 9:
            raise MemoryError
        replay(graph)

    monkeypatch.setattr(Graph, "replay", failing)
    gc.disable()
    try:
        try:
            list(trainer.run())
        except MemoryError:
            assert fails
        graphs = [weakref.ref(graph) for graph in cuda_graphs]
        cuda_graphs.clear()
        del trainer
        assert graphs and not any(reference() is not None for reference in graphs + storages)
    finally:
        gc.enable()

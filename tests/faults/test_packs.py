"""Faults inside a sweep. All share one Ray, which also shows that a sweep leaves it fit for the next."""

import errno
import os
import shutil
import signal
import time

import pytest

import cate_sweep
from cate_sweep import Incomplete, InputError, Results
from cate_sweep.execution import packing
from cate_sweep.execution.ray_tune import session
from cate_sweep.store import Store
from tests.faults.support import assert_same_rows, parts, planted_space, rows, wait_for


@pytest.fixture(scope="module")
def run(tmp_path_factory, fault_folder):
    space = planted_space(tmp_path_factory.mktemp("space"))
    with session.embedded():
        import ray

        def run(out, *overrides, pack=None):
            try:
                return cate_sweep.run(space, out=out, overrides=overrides, address="auto", pack=pack)
            finally:
                wait_for(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"])

        yield run


@pytest.fixture(scope="module")
def reference(run, tmp_path_factory):
    return run(tmp_path_factory.mktemp("reference")).folder


@pytest.fixture
def copy(reference, tmp_path):
    return shutil.copytree(reference, tmp_path / "copy")


def test_a_bad_trial_costs_only_itself_and_the_next_run_tries_it_again(run, reference, plant, tmp_path):
    plant("raise-2", "exit-4")
    with pytest.raises(Incomplete, match=r"3 trials could not run.*planted: out of memory") as caught:
        run(tmp_path, pack=12)
    assert sorted(caught.value.results.trials()["gain"]) == [1, 1, 1, 3, 3, 3, 4, 4, 4]
    listing = (tmp_path / "failures.log").read_text()
    assert listing.count("gain=2") == listing.count("OutOfMemoryError: planted") == 3
    assert "A pack of 12 failed" in (tmp_path / "ray.log").read_text()

    faults = plant("trained")
    run(tmp_path)
    assert len((faults / "trained").read_text().splitlines()) == 3
    assert not (tmp_path / "failures.log").exists()
    assert_same_rows(tmp_path, reference)


@pytest.mark.slow
def test_a_trial_that_kills_its_worker_costs_only_itself(run, plant, tmp_path):
    plant("kill-2")
    with pytest.raises(Incomplete, match="Its worker died"):
        run(tmp_path, "subjects=[s1]", pack=4)
    assert sorted(Results(tmp_path).trials()["gain"]) == [1, 3, 4]


@pytest.mark.parametrize("epochs", [12, pytest.param(42, marks=pytest.mark.slow)])  # more deaths than attempts
def test_pretraining_goes_on_from_a_checkpoint_when_its_worker_dies(run, plant, tmp_path, monkeypatch, epochs):
    run(tmp_path / "calm", longer := f"params.pretrain_epochs={epochs}")
    monkeypatch.setattr(packing, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(packing, "_CHECKPOINT_BYTES_PER_SECOND", float("inf"))
    faults = plant("steps", "preempt")
    run(tmp_path / "out", longer)
    deaths = (tmp_path / "out" / "ray.log").read_text().count("Its worker died")
    steps = (faults / "steps").stat().st_size  # one an epoch, and every tenth kills
    assert deaths == steps // 10 >= epochs // 10
    assert steps < epochs + 5 * deaths  # a restart from the top would cost 10 each
    assert_same_rows(tmp_path / "out", tmp_path / "calm")


def test_a_full_disk_and_ctrl_c_stop_the_sweep_and_keep_its_rows(run, reference, tmp_path, monkeypatch):
    sync = os.fsync

    def after_parts(count, fault):
        monkeypatch.setattr(os, "fsync", lambda file: fault() if len(parts(tmp_path)) >= count else sync(file))

    def fill():
        raise OSError(errno.ENOSPC, "from the kernel")

    after_parts(2, fill)
    with pytest.raises(OSError, match="No space left on device") as caught:
        run(tmp_path, pack=1)
    assert caught.value.filename.startswith(str(tmp_path))
    assert len(Results(tmp_path).trials()) == 2

    def interrupt():
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)

    after_parts(5, interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, pack=1)
    assert len(Results(tmp_path).trials()) == 5

    monkeypatch.setattr("cate_sweep.execution.ray_tune.tuner._PACKS_PER_TUNER", 4)  # a sweep may take several
    run(tmp_path, pack=1)
    assert_same_rows(tmp_path, reference)


def test_damaged_files_are_named_and_trained_again(run, reference, copy, caplog):
    damaged = [copy / "predictions.parquet", *copy.glob("stages/*")]
    for path in [*damaged, copy / "plan.parquet"]:
        content = bytearray(path.read_bytes())
        content[len(content) // 3 : len(content) // 3 + 200] = bytes(200)
        path.write_bytes(content)
    run(copy)
    assert all(f"{path} is damaged" in caplog.text for path in damaged)
    assert_same_rows(copy, reference)


def test_rows_outside_the_plan_are_archived_and_come_back_untrained(run, reference, copy, plant):
    faults = plant("trained")
    assert set(run(copy, "studies.gain.gain=[1, 2]").trials()["gain"]) == {1, 2}
    assert len(rows(copy)["predictions"]) == len(rows(reference)["predictions"]) / 2
    run(copy)
    assert not (faults / "trained").read_text()
    assert_same_rows(copy, reference)


def test_reservations_that_are_cancelled_at_once_lose_no_cpu(run):
    import ray

    from cate_sweep.execution.ray_tune.ray_private import placement_groups_removed_once_placed

    with placement_groups_removed_once_placed():
        for attempt in range(300):
            group = ray.util.placement_group([{"CPU": 1}])
            time.sleep(attempt % 10 * 1e-4)  # across the moment at which Ray places it
            ray.util.remove_placement_group(group)
            time.sleep(0.005)
    everything = ray.util.placement_group([{"CPU": ray.cluster_resources()["CPU"]}])
    assert everything.wait(20)
    ray.util.remove_placement_group(everything)


def test_a_second_run_on_a_folder_is_refused(run, reference, copy):
    with Store(copy), pytest.raises(InputError, match="in use by another run"):
        run(copy, "seeds=[1]")
    assert_same_rows(copy, reference)


@pytest.mark.slow
@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two cores")
def test_packs_of_different_sizes_get_their_own_threads(run, reference, plant, tmp_path, monkeypatch):
    monkeypatch.setattr(packing.Packer, "_threads", lambda self, training: 1 + (training.split.subject == "s2"))
    faults = plant("trained")
    run(tmp_path, pack=1)
    workers = [line.split() for line in (faults / "trained").read_text().splitlines()]
    assert sorted(threads for _, _, threads in workers) == ["1"] * 8 + ["2"] * 4
    assert len({(pid, threads) for pid, _, threads in workers}) == len({pid for pid, _, _ in workers}) < 12
    assert_same_rows(tmp_path, reference)


@pytest.mark.slow
def test_the_sweep_outlives_a_breakdown_of_tune_itself(run, reference, tmp_path, monkeypatch):
    from ray.tune.execution.tune_controller import TuneController

    step, broken = TuneController.step, []

    def breaking(controller):
        if parts(tmp_path) and not broken:
            broken.append(controller)
            raise KeyError("inside Tune")
        step(controller)

    monkeypatch.setattr(TuneController, "step", breaking)
    run(tmp_path, pack=2)
    assert "inside Tune" in (tmp_path / "ray.log").read_text()
    assert_same_rows(tmp_path, reference)

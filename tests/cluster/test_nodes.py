"""A head that trains nothing and its workers, as processes of this machine."""

import logging
import os
import signal
import socket
import threading
from pathlib import Path

import pytest
import yaml

import cate_sweep
from cate_sweep import InputError
from cate_sweep.execution.hardware import capacity
from cate_sweep.execution.ray_tune import machines, session
from tests.faults.support import fault_folder, planted_space, rows, started, wait_for  # noqa: F401
from tests.support import plan_of, train

GPU_CONFIG = Path(__file__).parents[2] / "cluster" / "gpu.yaml"


@pytest.fixture(scope="module")
def cluster(fault_folder):  # noqa: F811
    with session.private() as folder:
        os.environ["RAY_TMPDIR"] = folder  # where the cluster notes its address
        Path(folder, "ray").mkdir(parents=True)
        from ray.cluster_utils import Cluster

        cluster = Cluster(shutdown_at_exit=False)
        cluster.add_node(num_cpus=0, include_dashboard=False, temp_dir=folder)
        yield cluster
        cluster.global_state.disconnect()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def test_a_head_without_workers_plans_for_the_gpus_to_come_and_asks_for_them(cluster, home):
    import ray

    config = yaml.safe_load(GPU_CONFIG.read_text())
    config["available_node_types"]["gpu"]["resources"] = {"CPU": 4, "GPU": 1}  # as `ray up` fills them in
    (home / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(config))
    space, demands = planted_space(home), []

    def watch():
        try:
            demands.extend(
                wait_for(lambda: [group["bundles"][0] for group in ray.util.placement_group_table().values()])
            )
        finally:
            signal.raise_signal(signal.SIGINT)

    with session.joined(cluster.address):
        assert capacity(machines.expected(wait=True), "cuda").devices == 4
        options = {"address": "auto", "out": home / "out", "overrides": ["device=auto", "compute_dtype=auto"]}
        assert "on cuda in bfloat16" in cate_sweep.dry_run(space, **options)
        threading.Thread(target=watch).start()
        with pytest.raises(KeyboardInterrupt):
            cate_sweep.run(space, **options)
        assert demands == [{"CPU": 1, "GPU": 0.25}]
        wait_for(lambda: all(group["state"] == "REMOVED" for group in ray.util.placement_group_table().values()))


def test_a_head_that_knows_of_no_workers_says_so(cluster, home, monkeypatch, caplog):
    monkeypatch.setattr(machines, "_PATIENCE_SECONDS", 0)
    caplog.set_level(logging.INFO, "cate_sweep")
    space = planted_space(home)
    with session.joined(cluster.address):
        with pytest.raises(InputError, match="no worker has joined"):
            cate_sweep.dry_run(space, address="auto", overrides=["device=auto"])
        asked = cate_sweep.dry_run(space, address="auto", overrides=["device=cuda", "compute_dtype=auto"])
        assert "on cuda in bfloat16" in asked
        assert "Packs will wait" in caplog.text


def test_packs_spread_over_workers_and_outlive_one(cluster, home, fault_folder):  # noqa: F811
    space, out = planted_space(home), home / "out"
    for name in "trained", "hang-3":
        (fault_folder / name).touch()

    def raylets():
        return {int(line.split()[1]) for line in (fault_folder / "trained").read_text().splitlines()}

    with started(
        "run", space, "--out", out, "--address", cluster.address, "--pack", 1, "--set", "compute_dtype=auto"
    ) as driver:
        workers = [cluster.add_node(num_cpus=1) for _ in range(2)]
        pids = {worker.all_processes["raylet"][0].process.pid for worker in workers}
        wait_for(lambda: raylets() == pids and len((fault_folder / "trained").read_text().splitlines()) == 8)
        cluster.remove_node(workers[0], allow_graceful=False)  # both now hang in a pack
        wait_for(lambda: (log := out / "ray.log").exists() and "Its worker died" in log.read_text())
        (fault_folder / "hang-3").unlink()
        messages = driver.communicate(timeout=300)[1]
    assert driver.returncode == 0, messages
    assert messages.endswith(f"12 of 12 trials are in {out}.\n")

    predictions = rows(out)["predictions"]
    for trial in plan_of(space).trials.values():
        stored = [row["probabilities"] for row in predictions if row["trial_id"] == trial.id]
        assert stored == [pytest.approx(row, abs=1e-5) for row in train(trial.last).probabilities.tolist()]

    cluster.add_node(num_cpus=1, num_gpus=1)  # a late GPU does not change which trials these are
    later = cate_sweep.dry_run(space, out=out, address=cluster.address, overrides=["device=auto", "compute_dtype=auto"])
    assert f"0 to train into {out}, on cuda in float32" in later


def test_a_wrong_token_is_refused(cluster, home):
    environment = os.environ | {"RAY_AUTH_TOKEN": "0" * 64}
    with started("run", planted_space(home), "--dry-run", "--address", cluster.address, env=environment) as driver:
        messages = driver.communicate(timeout=300)[1]
    assert driver.returncode == 2
    assert f"Cannot join {cluster.address}" in messages
    assert "Traceback" not in messages


@pytest.mark.parametrize("address", ["local", "ray://127.0.0.1:10001", "127.0.0.1"])
def test_an_address_that_is_none(home, address):
    with pytest.raises(InputError, match="is no address to join"):
        cate_sweep.dry_run(planted_space(home), address=address)


def test_an_address_where_nothing_listens(home):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Ray cluster answers"):
            cate_sweep.dry_run(planted_space(home), address=f"127.0.0.1:{closed.getsockname()[1]}")

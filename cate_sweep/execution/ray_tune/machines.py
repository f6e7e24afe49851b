"""The machines that will train: those that have joined, and those that the autoscaler may add."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path

import yaml

from cate_sweep.execution.ray_tune import ray_private

log = logging.getLogger(__name__)

Machine = Mapping[str, float]  # Ray's resources: CPU, GPU and memory

_PATIENCE_SECONDS = 300


def live() -> list[Machine]:
    """Returns the machines that have joined and can train."""
    import ray

    return _with_cpus([node["Resources"] for node in ray.nodes() if node["Alive"]])


def expected(wait: bool) -> list[Machine]:
    """Returns the machines to plan for, including those that the autoscaler may add.

    If the cluster's config does not give their resources and `wait` is set, it waits up to five minutes for one to
    join.
    """
    configured = _configured()
    if _with_cpus(configured):
        if not live():
            log.info("No worker has joined yet. The autoscaler adds them as packs wait, which takes minutes.")
        return _with_cpus(configured)
    if not live():
        hint = "; --set device=cuda asks for a GPU worker" if wait else ""
        log.info("No worker has joined yet. Waiting%s.", hint)
    deadline = time.monotonic() + (_PATIENCE_SECONDS if wait else 0)
    while not (machines := live()) and time.monotonic() < deadline:
        time.sleep(1)
    n_absent = len(configured) - 1 - len(machines)
    return machines + machines[:1] * n_absent  # a lab's other workers are taken to be like the first


def _configured() -> list[Machine]:
    """Returns the resources of the head and of each possible worker, from the file that `ray up` leaves on the head.

    The list is empty without that file. On a cluster of your own machines, the file gives no resources.
    """
    import ray

    here = ray.get_runtime_context().get_node_id()
    on_head = any(node["NodeID"] == here and ray_private.is_head(node) for node in ray.nodes())
    path = Path.home() / "ray_bootstrap_config.yaml"
    if not (on_head and path.is_file() and (config := yaml.safe_load(path.read_bytes()))):
        return []
    kinds, most = config["available_node_types"], config["max_workers"]
    workers = [kind["resources"] for kind in kinds.values() for _ in range(min(kind.get("max_workers", most), most))]
    workers.sort(key=lambda machine: -machine.get("GPU", 0))
    return [kinds[config["head_node_type"]]["resources"], *workers[:most]]


def _with_cpus(machines: list[Machine]) -> list[Machine]:
    return [machine for machine in machines if machine.get("CPU", 0) >= 1]

"""The machines that will train: those that have joined, and those that the autoscaler may add."""

import logging
import time
from pathlib import Path

import yaml

from cate_sweep.execution.hardware import Machine

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 300


def live() -> list[Machine]:
    import ray

    return _able([node["Resources"] for node in ray.nodes() if node["Alive"]])


def expected(wait: bool) -> list[Machine]:
    """Where nothing says what kind of machine will come, `wait` gives the first one some minutes to join."""
    promised = _promised()
    if _able(promised):
        if not live():
            log.info("No worker has joined yet. The autoscaler adds them as packs wait, which takes minutes.")
        return _able(promised)
    if not live():
        log.info("No worker has joined yet. Waiting%s.", "; --set device=cuda asks for a GPU worker" * wait)
    deadline = time.monotonic() + _PATIENCE_SECONDS * wait
    while not (machines := live()) and time.monotonic() < deadline:
        time.sleep(1)
    return machines + machines[:1] * (len(promised) - 1 - len(machines))  # a lab's others, taken to be alike


def _promised() -> list[Machine]:
    """The head and all its possible workers, from the file that `ray up` leaves there. A lab's are blank."""
    import ray

    here = ray.get_runtime_context().get_node_id()
    on_head = any(node["NodeID"] == here and "node:__internal_head__" in node["Resources"] for node in ray.nodes())
    path = Path.home() / "ray_bootstrap_config.yaml"
    if not (on_head and path.is_file() and (config := yaml.safe_load(path.read_bytes()))):
        return []
    kinds, most = config["available_node_types"], config["max_workers"]
    workers = [kind["resources"] for kind in kinds.values() for _ in range(min(kind.get("max_workers", most), most))]
    workers.sort(key=lambda machine: -machine.get("GPU", 0))
    return [kinds[config["head_node_type"]]["resources"], *workers[:most]]


def _able(machines: list[Machine]) -> list[Machine]:
    return [machine for machine in machines if machine.get("CPU", 0) >= 1]

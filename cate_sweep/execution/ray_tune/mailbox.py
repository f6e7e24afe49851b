"""The actor that holds each job until its worker asks for it. It imports only Ray, so that it starts quickly."""

from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cate_sweep.execution.ray_tune import preload


class Mailbox:
    """Jobs by their id."""

    def __init__(self) -> None:
        self._jobs: dict[str, Any] = {}

    def put(self, job_id: str, job: Any) -> None:
        self._jobs[job_id] = job

    def take(self, job_id: str) -> Any:
        return self._jobs.pop(job_id)


def start_mailbox() -> Any:
    """Starts a `Mailbox` on the driver's machine, which outlives all workers, and returns its handle."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    light = {"env_vars": {preload.OPT_OUT: "1"}}  # this also keeps it from taking one of the preloaded workers
    actor = ray.remote(Mailbox).options(num_cpus=0, max_restarts=-1, scheduling_strategy=here, runtime_env=light)
    return actor.remote()

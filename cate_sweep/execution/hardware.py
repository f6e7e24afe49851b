"""Choosing the device and the precision of a sweep, and describing the machines that will train it."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from cate_sweep.cores import usable_cores
from cate_sweep.engine.layers import has_bfloat16
from cate_sweep.engine.pack import ComputeDtype
from cate_sweep.errors import InputError
from cate_sweep.execution.gpus import gpu_problem, require_usable_gpus, usable_gpus
from cate_sweep.execution.ray_tune.machines import Machine
from cate_sweep.space import Space

log = logging.getLogger(__name__)

Device = Literal["cpu", "cuda"]

# What is assumed of a cluster whose workers have not started yet.
_UNSEEN_GPU_BYTES = 15 * 2**30  # a T4's, the smallest that clouds rent
_UNSEEN_MACHINE = {"CPU": 4, "GPU": 1, "memory": 8 * 2**30}
_UNSEEN_MACHINES = 4

_USABLE_MEMORY = 0.7  # the share of a machine's memory that Ray offers to its workers


@dataclass(frozen=True)
class Capacity:
    """How much can train at once, counting the machines that an autoscaler may add."""

    devices: int  # GPUs, or else machines
    cores: int  # The cores of one machine.
    memory: float  # bytes of one device
    host_memory: float  # bytes of main memory for each device


def choose_device(space: Space, cluster: Sequence[Machine] | None) -> Device:
    """Returns the device that the space's `device` stands for. `cluster` is None if this machine trains too.

    Raises `InputError` if a GPU that is present or asked for here is unusable, or if "auto" meets an empty cluster.
    """
    if space.device == "cpu":
        return "cpu"
    if cluster is None:
        if space.device == "auto" and not gpu_problem() and not torch.cuda.is_available():
            return "cpu"
        require_usable_gpus()
        return "cuda"
    has_gpus = bool(_able_to_train(cluster, "cuda"))
    if space.device == "cuda":
        if not has_gpus:
            log.warning("The cluster has no GPU yet. Packs will wait for one.")
        return "cuda"
    if not cluster:
        raise InputError("no worker has joined the cluster. Look at 'ray status', or wait for a GPU with device: cuda.")
    return "cuda" if has_gpus else "cpu"


def choose_dtype(space: Space, device: Device, on_cluster: bool, earlier: object = None) -> ComputeDtype:
    """Resolves the space's `compute_dtype`.

    It is part of a trial's identity, so on a cluster it stays what it was `earlier`, whichever machines have joined.
    """
    if space.compute_dtype != "auto":
        return space.compute_dtype
    if not on_cluster:
        return "bfloat16" if has_bfloat16(device) else "float32"
    if earlier in ("bfloat16", "float32"):
        return earlier
    if device == "cpu" or (torch.cuda.is_available() and not has_bfloat16(device)):
        return "float32"
    return "bfloat16"


def this_machine() -> Machine:
    """Returns the resources that this process may use."""
    cores = usable_cores()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {"CPU": cores, "GPU": len(usable_gpus()), "memory": _USABLE_MEMORY * memory}


def capacity(machines: Sequence[Machine], device: Device) -> Capacity:
    """Returns the capacity of the machines that can train on a device. The smallest sets the cores and the memory.

    If there is none yet, it assumes a small cluster.
    """
    machines = _able_to_train(machines, device) or [_UNSEEN_MACHINE] * _UNSEEN_MACHINES
    cores = int(min(machine["CPU"] for machine in machines))
    devices = [int(machine["GPU"]) if device == "cuda" else 1 for machine in machines]
    memories = [machine.get("memory", _UNSEEN_MACHINE["memory"]) for machine in machines]
    host_memory = min(memory / count for memory, count in zip(memories, devices, strict=True))
    return Capacity(sum(devices), cores, _gpu_memory() if device == "cuda" else host_memory, host_memory)


def _gpu_memory() -> float:
    """Returns the bytes of this machine's smallest GPU, or those of a T4 if it has none."""
    if not torch.cuda.is_available():
        return _UNSEEN_GPU_BYTES
    return min(torch.cuda.get_device_properties(index).total_memory for index in usable_gpus())


def _able_to_train(machines: Sequence[Machine], device: Device) -> list[Machine]:
    """Returns the machines that have this kind of device."""
    return [machine for machine in machines if device == "cpu" or machine.get("GPU", 0) >= 1]

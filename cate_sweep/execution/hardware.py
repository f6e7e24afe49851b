"""What a sweep runs on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from cate_sweep.engine.pack import ComputeDtype
from cate_sweep.engine.precision import has_bfloat16
from cate_sweep.errors import InputError
from cate_sweep.space import Space

log = logging.getLogger(__name__)

Device = Literal["cpu", "cuda"]
Machine = Mapping[str, float]  # Ray's resources: CPU, GPU and memory

_UNSEEN_GPU_BYTES = 15 * 2**30  # a T4's, the smallest that clouds rent
_UNSEEN_MACHINE = {"CPU": 4, "GPU": 1, "memory": 8 * 2**30}
_UNSEEN_MACHINES = 4


@dataclass(frozen=True)
class Capacity:
    """Of the machines that train, counting those that an autoscaler may add."""

    devices: int  # GPUs, or else machines
    cores: int  # of one machine
    memory: float  # bytes of one device


def choose_device(space: Space, cluster: Sequence[Machine] | None) -> Device:
    """`cluster` is None where the sweep runs on this machine."""
    has_gpus = torch.cuda.is_available() if cluster is None else bool(_training(cluster, "cuda"))
    if space.device == "auto":
        if cluster is not None and not cluster:
            raise InputError("no worker has joined the cluster. Look at 'ray status', or say what will: device: cuda.")
        return "cuda" if has_gpus else "cpu"
    if space.device == "cuda" and not has_gpus:
        if cluster is None:
            raise InputError("device: cuda is asked for, but PyTorch finds no GPU here. Use --set device=cpu.")
        log.warning("The cluster has no GPU yet. Packs will wait for one.")
    return space.device


def choose_dtype(space: Space, device: Device, on_cluster: bool, earlier: object = None) -> ComputeDtype:
    """It is part of a trial's identity, so on a cluster it stays what it was `earlier`, whoever has joined since."""
    if space.compute_dtype != "auto":
        return space.compute_dtype
    if not on_cluster:
        return "bfloat16" if has_bfloat16(device) else "float32"
    if earlier in ("bfloat16", "float32"):
        return earlier
    return "bfloat16" if device == "cuda" else "float32"


def capacity(machines: Sequence[Machine], device: Device) -> Capacity:
    machines = _training(machines, device) or [_UNSEEN_MACHINE] * _UNSEEN_MACHINES
    cores = int(min(machine["CPU"] for machine in machines))
    if device == "cuda":
        memory = torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else _UNSEEN_GPU_BYTES
        return Capacity(int(sum(machine["GPU"] for machine in machines)), cores, memory)
    return Capacity(len(machines), cores, min(machine.get("memory", _UNSEEN_MACHINE["memory"]) for machine in machines))


def _training(machines: Sequence[Machine], device: Device) -> list[Machine]:
    return [machine for machine in machines if device == "cpu" or machine.get("GPU", 0) >= 1]

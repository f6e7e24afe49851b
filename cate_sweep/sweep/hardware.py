"""What a sweep runs on."""

from dataclasses import dataclass
from typing import Literal

import torch

from cate_sweep.engine.pack import ComputeDtype
from cate_sweep.engine.precision import has_bfloat16
from cate_sweep.errors import InputError
from cate_sweep.space import Space

Device = Literal["cpu", "cuda"]

_UNSEEN_GPU_BYTES = 15 * 2**30  # a T4's, the smallest that clouds rent


@dataclass(frozen=True)
class Capacity:
    """Of the machines that train, counting those that an autoscaler may add."""

    devices: int  # GPUs, or else machines
    cores: int  # of one machine
    memory: float  # bytes of one device


def choose_device(space: Space, cluster_has_gpus: bool | None) -> Device:
    """`cluster_has_gpus` is None where the sweep runs on this machine."""
    if space.device == "cpu":
        return "cpu"
    if torch.cuda.is_available() if cluster_has_gpus is None else cluster_has_gpus:
        return "cuda"
    if space.device == "cuda":
        where = "PyTorch finds no GPU on this machine" if cluster_has_gpus is None else "the cluster has no GPU"
        raise InputError(f"device: cuda is asked for, but {where}. Use --set device=cpu.")
    return "cpu"


def choose_dtype(space: Space, device: Device) -> ComputeDtype:
    if space.compute_dtype != "auto":
        return space.compute_dtype
    unseen = device == "cuda" and not torch.cuda.is_available()
    return "bfloat16" if unseen or has_bfloat16(device) else "float32"


def gpu_memory() -> float:
    return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else _UNSEEN_GPU_BYTES

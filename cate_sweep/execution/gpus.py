"""Finding and choosing this machine's NVIDIA GPUs, and saying why PyTorch cannot use them if it cannot."""

import os
import re
import subprocess
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch

from cate_sweep.errors import InputError

_LOWEST_DRIVER = {"12": 525, "13": 580}  # for each major version of CUDA
_OLDER_BUILD = "install PyTorch 2.14's build for CUDA 12.6 (cu126)"  # later releases have none
_NO_DEVICES = 6  # the exit status of nvidia-smi where a scheduler or a container hides them all

_chosen: ContextVar[Sequence[int]] = ContextVar("chosen_gpus", default=())


class Driver(NamedTuple):
    """What `nvidia-smi` reports, whether or not PyTorch can use it."""

    gpus: list[str]
    version: str | None = None
    error: str | None = None  # where the machine has a GPU, but the driver does not answer


def query_driver(field: str = "name") -> Driver:
    """Returns a field of each GPU, and the driver's version or error. Without `nvidia-smi` there is no GPU."""
    command = ["nvidia-smi", f"--query-gpu={field},driver_version", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    except OSError:
        return Driver([])
    except subprocess.TimeoutExpired:
        return Driver([], error="nvidia-smi hangs")
    if done.returncode:
        is_broken = done.returncode != _NO_DEVICES and _has_nvidia_card()
        return Driver([], error=" ".join((done.stdout + done.stderr).split())[:200].rstrip(".") if is_broken else None)
    rows = [line.rpartition(",") for line in done.stdout.splitlines() if "," in line]
    return Driver([name.strip() for name, _, _ in rows], rows[0][2].strip() if rows else None)


def usable_gpus() -> Sequence[int]:
    """Returns PyTorch's numbers of the GPUs that this run may use."""
    return _chosen.get() or range(torch.cuda.device_count())


@contextmanager
def limited_to_gpus(numbers: Sequence[int]) -> Iterator[None]:
    """Keeps this process, and each one that it starts, on the GPUs that `nvidia-smi` shows under these numbers.

    CUDA reads `CUDA_VISIBLE_DEVICES` once in a process's life. So it starts here first, and this process keeps its view
    of all GPUs and only changes its current one. Raises `InputError` for a GPU that it cannot see.
    """
    visible = _visible_gpus()
    if missing := [number for number in numbers if number not in visible]:
        cause = f"there is no GPU {missing[0]} to use here"
        if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            cause += f", where CUDA_VISIBLE_DEVICES is '{allowed}'"
        choice = f"Choose from {','.join(map(str, visible))}, as nvidia-smi numbers them."
        raise InputError(f"--gpus: {cause}. {choice if visible else gpu_problem() or 'Leave out --gpus.'}")
    indices, uuids = zip(*(visible[number] for number in numbers), strict=True)
    token = _chosen.set(indices)
    try:
        with torch.cuda.device(indices[0]), patch.dict(os.environ, CUDA_VISIBLE_DEVICES=",".join(uuids)):
            yield
    finally:
        _chosen.reset(token)


def _visible_gpus() -> dict[int, tuple[int, str]]:
    """Returns PyTorch's number and the UUID of each GPU that it sees, by the number that `nvidia-smi` shows.

    The two numbers differ under `CUDA_VISIBLE_DEVICES`, and where CUDA puts a faster GPU first.
    """
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return {}
        torch.cuda.init()
    indices = {f"GPU-{torch.cuda.get_device_properties(index).uuid}": index for index in usable_gpus()}
    listed = (row.split(", ") for row in query_driver("index,uuid").gpus)
    return {int(number): (indices[uuid], uuid) for number, uuid in listed if uuid in indices}


def gpu_problem() -> str | None:
    """Returns the cause and the fix if this machine has a GPU that PyTorch cannot train on, or else None."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    with warnings.catch_warnings(action="ignore"):  # PyTorch's own are long, and do not stop it
        if torch.cuda.is_available():
            return next(filter(None, map(_missing_kernels, usable_gpus())), None)
        return _why_unavailable(query_driver())


def require_usable_gpus() -> None:
    """Raises `InputError` unless this machine has GPUs and PyTorch can train on all of them."""
    if problem := gpu_problem():
        raise InputError(f"{problem} To train on the CPU instead, use --set device=cpu.")
    if not torch.cuda.is_available():
        raise InputError("device: cuda is asked for, but PyTorch finds no GPU here. Use --set device=cpu.")


def _why_unavailable(driver: Driver) -> str | None:
    """Returns why PyTorch cannot start CUDA and how to fix that, or None if the machine has no GPU."""
    if driver.error:
        return f"This machine's NVIDIA driver does not work ({driver.error}). Restart it, or install the driver again."
    if not driver.gpus and not torch.cuda.device_count():
        return None
    start = f"This machine has a GPU ({driver.gpus[0]})" if driver.gpus else "This machine has a GPU"
    if torch.version.cuda is None:
        return f"{start}, but PyTorch {torch.__version__} is built without CUDA. Install one of its CUDA builds."
    lowest = _LOWEST_DRIVER.get(torch.version.cuda.partition(".")[0], 0)
    if driver.version and int(driver.version.partition(".")[0]) < lowest:
        return (
            f"{start}, but its driver is {driver.version}, and PyTorch's CUDA {torch.version.cuda} needs {lowest} or "
            f"newer. Update the driver, or {_OLDER_BUILD}."
        )
    return (
        f"{start}, but PyTorch cannot start CUDA {torch.version.cuda} on it. "
        f"Check CUDA_VISIBLE_DEVICES and the driver's version, or {_OLDER_BUILD}."
    )


def _missing_kernels(index: int) -> str | None:
    """Returns a message with the fix if this PyTorch has no kernels for a GPU, or else None.

    A GPU runs the kernels of its own generation up to its own revision, and can compile PTX for any older one.
    """
    major, minor = torch.cuda.get_device_capability(index)
    own = 10 * major + minor
    built = [(kind, int(number)) for kind, number in re.findall(r"(sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))]
    if not built or any(number <= own and (kind == "compute" or number // 10 == major) for kind, number in built):
        return None
    fix = _OLDER_BUILD if own < min(number for _, number in built) else "install a PyTorch built for a newer CUDA"
    name = torch.cuda.get_device_name(index)
    return f"PyTorch {torch.__version__} has no kernels for this machine's {name} (sm_{own}). To use it, {fix}."


def _has_nvidia_card() -> bool:
    return any(path.read_text().strip() == "0x10de" for path in Path("/sys/bus/pci/devices").glob("*/vendor"))

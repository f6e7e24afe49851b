"""The checks of the software, the devices and Ray."""

import platform
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.metadata import version
from typing import Literal, NamedTuple

import torch

from cate_sweep.doctor.networks import Disagreement, compare_with_cpu, example_networks
from cate_sweep.engine.compiler import find_compiler
from cate_sweep.engine.layers import has_bfloat16
from cate_sweep.engine.pack import ComputeDtype, Options
from cate_sweep.execution.gpus import gpu_problem, query_driver
from cate_sweep.execution.hardware import this_machine
from cate_sweep.execution.ray_tune import session

_RAY_SECONDS = 120


class Finding(NamedTuple):
    """The result of one check. A sweep runs despite a warning, though more slowly, but not despite a problem."""

    level: Literal["ok", "warning", "problem"]
    topic: str
    text: str


def findings() -> Iterator[Finding]:
    """Yields each finding as soon as its check has ended."""
    build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA"
    yield Finding("ok", "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    yield Finding("ok", "PyTorch", f"{torch.__version__}, {build}")
    cores, name = int(this_machine()["CPU"]), torch.cpu.get_capabilities()["cpu_name"]
    yield Finding("ok", "CPU", f"{name}, {cores} cores, {_dtypes('cpu')[-1]} by default")
    gpus = list(_check_gpus())
    yield from gpus
    yield _guarded("Ray", _check_ray, "Until that is fixed, --executor local trains without Ray.")
    yield _check_compiler()
    yield from _check_training("CPU", "cpu")
    if all(finding.level == "ok" for finding in gpus):
        for index in range(torch.cuda.device_count()):
            with torch.cuda.device(index):
                yield from _check_training(f"GPU {index}", "cuda")


def _check_gpus() -> Iterator[Finding]:
    """Yields findings on the NVIDIA driver and on each GPU, or the reason why PyTorch cannot use them."""
    driver = query_driver()
    if driver.version:
        yield Finding("ok", "Driver", f"NVIDIA {driver.version}")
    if problem := gpu_problem():
        yield Finding("problem", "GPU", f"{problem} Until then, a sweep needs --set device=cpu.")
    elif not torch.cuda.is_available():
        yield Finding("ok", "GPU", "none was found, so sweeps train on the CPU")
    else:
        for index in range(torch.cuda.device_count()):
            gpu = torch.cuda.get_device_properties(index)
            text = f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB, sm_{gpu.major}{gpu.minor}"
            yield Finding("ok", f"GPU {index}", text)


def _check_ray() -> Finding:
    """Starts a private Ray, runs one task on a worker, and returns a finding on its resources."""
    with session.embedded():
        import ray

        resources = ray.cluster_resources()
        n_gpus = int(resources.get("GPU", 0))
        task = ray.remote(_multiply_on_worker).options(num_gpus=1 if n_gpus and not gpu_problem() else 0)
        ray.get(task.remote(), timeout=_RAY_SECONDS)
    if torch.cuda.is_available() and not n_gpus:
        return Finding("problem", "Ray", "it does not find the GPU that PyTorch finds. Use --executor local.")
    shared_memory = shutil.disk_usage("/dev/shm").total / 2**30 if platform.system() == "Linux" else None
    text = f"{version('ray')} starts on loopback, with {int(resources['CPU'])} CPUs and {n_gpus} GPUs"
    if shared_memory is not None and shared_memory < 1:
        return Finding("warning", "Ray", f"{text}, but /dev/shm is small. In Docker, raise it with --shm-size.")
    return Finding("ok", "Ray", text)


def _multiply_on_worker() -> float:
    return torch.ones(2, device="cuda" if torch.cuda.is_available() else "cpu").prod().item()


def _check_compiler() -> Finding:
    """Returns a finding on whether a compiled step on the CPU agrees with an uncompiled one."""

    def check() -> Finding:
        (network, *_) = example_networks()
        if notices := compare_with_cpu(network, Options(compiled=True)):
            return Finding("warning", "Compiler", notices[0])
        return Finding("ok", "Compiler", f"{find_compiler()} compiles a step that agrees with the uncompiled one")

    return _guarded("Compiler", check, "Use --set compile=false.")


def _check_training(topic: str, device: str) -> Iterator[Finding]:
    """Trains each kind of network in each way that a sweep would on this device."""
    on_gpu = device == "cuda"
    usual = Options(device, stacked=True, recorded=on_gpu, draws_on_cpu=True)
    for dtype in _dtypes(device):
        for stacked in (True, False) if on_gpu else (True,):
            yield _check_networks(topic, replace(usual, compute_dtype=dtype, stacked=stacked))


def _check_networks(topic: str, options: Options) -> Finding:
    """Trains every example network with these options, and returns one finding on whether all match the CPU."""
    way = f"{'stacked' if options.stacked else 'alone'}, in {options.compute_dtype}"
    fix = "compute_dtype=float32" if options.compute_dtype == "bfloat16" else "device=cpu"
    hint = (
        f"Use --set {fix}." if (options.device, options.compute_dtype) != ("cpu", "float32") else "Reinstall PyTorch."
    )

    def check() -> Finding:
        networks = example_networks()
        notices = [notice for network in networks for notice in compare_with_cpu(network, options)]
        text = f"{len(networks)} networks train {way}, as plain steps on the CPU do"
        return Finding("warning", topic, " ".join([f"{text}.", *notices])) if notices else Finding("ok", topic, text)

    return _guarded(topic, check, f"That was {way}. {hint}")


def _dtypes(device: str) -> list[ComputeDtype]:
    """Returns the dtypes that a device supports in hardware. The last is its default."""
    return ["float32", "bfloat16"] if has_bfloat16(device) else ["float32"]


def _guarded(topic: str, check: Callable[[], Finding], hint: str) -> Finding:
    """Runs a check, and turns any error that it raises into a problem."""
    try:
        return check()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        if not isinstance(error, Disagreement):
            cause = " ".join([f"{type(error).__name__}: {cause}", *getattr(error, "__notes__", [])])
        return Finding("problem", topic, f"{cause}. {hint}")

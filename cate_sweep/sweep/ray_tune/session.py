"""Starting a private Ray that listens on loopback only, or joining a cluster."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import cate_sweep
from cate_sweep.errors import InputError
from cate_sweep.sweep.hardware import Capacity, Device, gpu_memory

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` uploads the current folder
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's takes seconds, and then reports success
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store is the only record
}
_EMBEDDED_SETTINGS = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
# A step frees and takes the same megabytes again and again. glibc would return them to the kernel each time.
_WORKER_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


@contextmanager
def embedded() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _SETTINGS | _EMBEDDED_SETTINGS | _WORKER_SETTINGS))
        import ray

        if ray.is_initialized():
            raise InputError("Ray is already running in this process. Pass address='auto' to use it.")
        # The first keeps Ray on loopback even if it was imported earlier. The API server probes cloud metadata.
        stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        stack.enter_context(patch("ray._private.node.Node.start_api_server", lambda *_, **__: None))
        # Not under TMPDIR, which can be too long for a socket's path.
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="cate-", dir="/tmp", ignore_cleanup_errors=True)
        )
        stack.callback(ray.shutdown)
        ray.init("local", include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR, _temp_dir=folder)
        yield


@contextmanager
def joined(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _SETTINGS))
        import ray

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            shipped = {"py_modules": [cate_sweep], "env_vars": _WORKER_SETTINGS}  # workers run the driver's code
            try:
                ray.init(address, runtime_env=shipped, log_to_driver=False, logging_level=logging.ERROR)
            except ConnectionError:
                raise InputError(f"No Ray cluster answers at {address}. Start one, or leave out --address.") from None
        yield


def has_gpus() -> bool:
    return any(machine.get("GPU") for machine in _machines())


def capacity(device: Device) -> Capacity:
    machines = [machine for machine in _machines() if machine.get("GPU" if device == "cuda" else "CPU")]
    cores = int(min(machine["CPU"] for machine in machines))
    if device == "cuda":
        return Capacity(int(sum(machine["GPU"] for machine in machines)), cores, gpu_memory())
    return Capacity(len(machines), cores, min(machine["memory"] for machine in machines))


def _machines() -> list[dict[str, float]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]

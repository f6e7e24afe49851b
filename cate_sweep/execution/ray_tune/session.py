"""Starting a private Ray that listens on loopback only, or joining a cluster."""

import logging
import os
import secrets
import shutil
import signal
import socket
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any
from unittest.mock import patch

import cate_sweep
from cate_sweep.cores import usable_cores
from cate_sweep.errors import InputError
from cate_sweep.execution import interrupts
from cate_sweep.execution.ray_tune import preload, ray_private
from cate_sweep.execution.ray_tune.cleanup import cleanup_process

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # keeps `uv run` from uploading the current folder
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it would turn SIGTERM into an abort
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # so that a model finds a file of weights by the same relative path as the driver
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's handler takes seconds, and then reports success
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # a sweep resumes from its own folder, not from Tune's snapshots
}
_PRIVATE_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback
    "RAY_AUTH_MODE": "token",
    "RAY_process_group_cleanup_enabled": "0",  # keeps workers in the process group that is killed at the end
    "RAY_worker_niceness": "0",  # at Ray's usual low priority, workers all but stop on a machine that others use
    "RAY_idle_worker_killing_time_threshold_ms": "60000",  # keeps the preloaded workers until the plan is ready
}
# A step frees and takes the same megabytes again and again. glibc would return them to the kernel each time.
_WORKER_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


@contextmanager
def private(preloads: bool = False, token: str | None = None) -> Iterator[str]:
    """Makes any Ray that starts in the block need a token and end with the block. Yields its folder.

    That Ray listens on loopback only, unless it is given another address.
    Raises `InputError` if this process is already connected to Ray.
    """
    with patch.dict(os.environ, _SETTINGS | _WORKER_SETTINGS | _PRIVATE_SETTINGS):
        os.environ["RAY_AUTH_TOKEN"] = token or secrets.token_hex(32)  # else Ray writes one into the home folder
        os.environ.pop("RAY_ADDRESS", None)
        import ray

        if ray.is_initialized():
            raise InputError("Ray is already running in this process. Pass address='auto' to use it.")
        folder = tempfile.mkdtemp(prefix="cate-", dir="/tmp")  # TMPDIR can be too long for a socket's path
        with cleanup_process(folder) as group, ray_private.loopback_only(group):
            if preloads:
                shutil.copy(preload.__file__, f"{folder}/{preload.MODULE}.py")
                os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), folder]))
                os.environ["RAY_preload_python_modules"] = preload.MODULE  # noqa: SIM112
            yield f"{folder}/ray"  # Ray opens its own folder to all users, so it lies in one that they cannot enter


@contextmanager
def embedded(preloads: bool = False, **options: Any) -> Iterator[None]:
    """Starts a private Ray on this machine for the length of the block. If it `preloads`, workers import PyTorch.

    The options are those of `ray.init`.
    """
    # Ray counts the cores of the machine or the container, but overlooks the share that Slurm or taskset gives.
    if usable_cores() != os.cpu_count():
        options.setdefault("num_cpus", usable_cores())
    with private(preloads) as folder, ExitStack() as stack:
        with ThreadPoolExecutor(1) as background:
            if preloads:  # this process needs PyTorch too, and `ray.init` mostly waits for other processes
                background.submit(import_module, "torch")
            stack.enter_context(_connected("local", include_dashboard=False, _temp_dir=folder, **options))
        yield


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Connects to a cluster for the length of the block, unless this process is connected already."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _SETTINGS))
        import ray

        if not ray.is_initialized():
            shipped = {"py_modules": [cate_sweep], "env_vars": _WORKER_SETTINGS}  # workers run the driver's code
            address = _checked_address(address)
            try:
                stack.enter_context(_connected(address, runtime_env=shipped))
            except (ray.exceptions.RayError, RuntimeError, ValueError, OSError) as error:
                cause = " ".join(str(error).split())[:300].rstrip(".") or "it refused"
                hint = "Run this on the cluster's head, with its token and its versions of Ray and Python."
                raise InputError(f"Cannot join {address}: {cause}.\n{hint}") from None
        yield


def _checked_address(address: str) -> str:
    """Returns the address as HOST:PORT once something has answered there. Ray would try a dead one for minutes.

    Raises `InputError` if the address is malformed or nothing answers.
    """
    try:
        if address == "auto":
            address = ray_private.address_of_local_cluster()
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
            raise InputError(f"'{address}' is no address to join. On the cluster's head, use auto or HOST:PORT.")
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError:
        raise InputError(f"No Ray cluster answers at {address}. Start one, or leave out --address.") from None
    return address


@contextmanager
def _connected(address: str, **options: Any) -> Iterator[None]:
    """Calls `ray.init` and later `ray.shutdown`. Neither survives an interrupt, so signals wait for both."""
    import ray

    try:
        with interrupts.deferred(), interrupts.handler_restored(signal.SIGTERM):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
        yield
    finally:
        with interrupts.deferred():
            ray.shutdown()

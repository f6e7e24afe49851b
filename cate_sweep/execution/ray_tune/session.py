"""Starting a private Ray that listens on loopback only, or joining a cluster."""

import logging
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import cate_sweep
from cate_sweep.errors import InputError
from cate_sweep.execution import interrupts
from cate_sweep.execution.ray_tune.cleanup import cleanup_process

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` uploads the current folder
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's takes seconds, and then reports success
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store is the only record
}
_PRIVATE_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback
    "RAY_AUTH_MODE": "token",
    "RAY_process_group_cleanup_enabled": "0",  # or workers leave the janitor's process group
}
# A step frees and takes the same megabytes again and again. glibc would return them to the kernel each time.
_WORKER_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


@contextmanager
def private() -> Iterator[str]:
    """Ray's processes that start in this block talk over loopback only, and end with it. Yields their folder."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _SETTINGS | _WORKER_SETTINGS | _PRIVATE_SETTINGS))
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # or Ray writes one into the home folder
        os.environ.pop("RAY_ADDRESS", None)
        import ray

        if ray.is_initialized():
            raise InputError("Ray is already running in this process. Pass address='auto' to use it.")
        tokens = ray._raylet.AuthenticationTokenLoader.instance()  # type: ignore[attr-defined]
        tokens.reset_cache()
        stack.callback(tokens.reset_cache)
        folder = tempfile.mkdtemp(prefix="cate-", dir="/tmp")  # TMPDIR can be too long for a socket's path
        group = stack.enter_context(cleanup_process(folder))
        for name, value in {
            "ray_constants.ENABLE_RAY_CLUSTER": False,  # loopback, even if Ray was imported earlier
            "node.Node.start_api_server": _nothing,  # it probes cloud metadata
            "utils.get_dashboard_dependency_error": ImportError,  # no metrics servers, even with ray[default]
            "services.ConsolePopen": partial(ray._private.services.ConsolePopen, process_group=group),
        }.items():
            stack.enter_context(patch(f"ray._private.{name}", value))
        yield folder


@contextmanager
def embedded() -> Iterator[None]:
    with private() as folder:
        import ray
        import torch

        cores = ray._private.utils.get_num_cpus(override_docker_cpu_warning=True)
        if hasattr(os, "sched_getaffinity"):  # Ray overlooks the share that Slurm or taskset gives
            cores = min(cores, len(os.sched_getaffinity(0)))
        devices = {"num_cpus": cores, "num_gpus": torch.cuda.device_count()}
        with _connected("local", include_dashboard=False, _temp_dir=folder, **devices):
            yield


@contextmanager
def joined(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _SETTINGS))
        import ray

        if not ray.is_initialized():
            shipped = {"py_modules": [cate_sweep], "env_vars": _WORKER_SETTINGS}  # workers run the driver's code
            address = _answering(address)
            try:
                stack.enter_context(_connected(address, runtime_env=shipped))
            except (ray.exceptions.RayError, RuntimeError, ValueError, OSError) as error:
                cause = " ".join(str(error).split())[:300].rstrip(".") or "it refused"
                hint = "Run this on the cluster's head, with its token and its versions of Ray and Python."
                raise InputError(f"Cannot join {address}: {cause}.\n{hint}") from None
        yield


def _answering(address: str) -> str:
    """As HOST:PORT. Ray itself would try a dead address for minutes."""
    from ray._private.services import get_ray_address_from_environment

    try:
        if address == "auto":
            address = get_ray_address_from_environment(address, None)
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
            raise InputError(f"'{address}' is no address to join. On the cluster's head, use auto or HOST:PORT.")
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError:
        raise InputError(f"No Ray cluster answers at {address}. Start one, or leave out --address.") from None
    return address


@contextmanager
def _connected(address: str, **options: Any) -> Iterator[None]:
    import ray

    try:
        with (
            interrupts.deferred(),
            # Ray's own handlers would turn SIGTERM into an abort.
            patch("ray._private.utils.set_sigterm_handler", _nothing),
            patch("ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        ):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
        yield
    finally:
        with interrupts.deferred():
            ray.shutdown()


def _nothing(*arguments: object, **options: object) -> None:
    pass

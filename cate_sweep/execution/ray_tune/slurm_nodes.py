"""A private Ray across the nodes of a Slurm job. The driver starts the head, and `srun` runs this file on the others.

They talk through the standard streams of `srun`, so that the token is in no file and on no command line:

1. Each node says under which IP address it knows the driver's machine.
2. The driver starts the head there, and answers with its port and its token.
3. Each node says that it has joined. It stops once its input ends.
"""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from unittest.mock import patch

from cate_sweep.errors import InputError
from cate_sweep.execution import interrupts, slurm
from cate_sweep.execution.ray_tune import machines, ray_private, session

log = logging.getLogger(__name__)

_OBJECT_STORE = 0.3  # Ray's usual share of the memory
_MARK = "cate-sweep:"  # starts a node's lines, since a site's scripts may print too


@contextmanager
def started(folder: Path) -> Iterator[None]:
    """Starts Ray on every node of this job, and connects to it for the length of the block.

    Near the time limit, the block is interrupted. The job is requeued if it has added to the sweep's `folder`.
    """
    here = slurm.this_node()
    with slurm.requeued_near_time_limit(folder), _within_the_allocation(), ExitStack() as stack:
        options = _resources()
        if n_others := slurm.n_nodes() - 1:
            hear, tell = stack.enter_context(_other_nodes(here))
            options["_node_ip_address"] = _read_lines(hear, n_others)[0]
        # scancel signals every process at once, but the driver needs Ray until it has stopped.
        with interrupts.blocked_in_children(signal.SIGTERM):
            stack.enter_context(session.embedded(preloads=True, **options))
        if n_others:
            import ray

            print(ray.get_runtime_context().gcs_address, os.environ["RAY_AUTH_TOKEN"], file=tell, flush=True)
            _read_lines(hear, n_others)
        nodes = machines.live()
        cpus, gpus, memory = (sum(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU", "memory"))
        log.info("Nodes: %d. CPUs: %d. GPUs: %d. Memory for training: %.1f GB.", len(nodes), cpus, gpus, memory / 2**30)
        yield


@contextmanager
def _within_the_allocation() -> Iterator[None]:
    """Keeps Ray and PyTorch from looking at the rest of the node, which belongs to other jobs."""
    with patch.dict(os.environ, RAY_memory_monitor_refresh_ms="0"):  # it would kill workers when others fill the node
        os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
        yield


def _resources() -> dict[str, Any]:
    """Returns the job's share of this node, as options of `ray.init`."""
    share = slurm.share()
    resources = {"num_cpus": share.cpus, "num_gpus": share.gpus}
    if share.memory:
        store = int(_OBJECT_STORE * share.memory)
        resources |= {"_memory": share.memory - store, "object_store_memory": store}
    return resources


@contextmanager
def _other_nodes(here: str) -> Iterator[tuple[IO[str], IO[str]]]:
    """Runs this file on each node, and yields their output and their input. After the block, it waits for them."""
    # The step covers this node too, since Slurm refuses a smaller one that inherits options such as --gpus.
    options = [f"--ntasks={slurm.n_nodes()}", "--ntasks-per-node=1", "--cpu-bind=none", "--export=ALL", "--mpi=none"]
    options += ["--wait=0", "--kill-on-bad-exit=1", "--quiet"]
    command = ["srun", *options, sys.executable, "-P", "-m", __name__, here]
    srun = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert srun.stdout and srun.stdin
    try:
        yield srun.stdout, srun.stdin
    finally:
        with suppress(subprocess.TimeoutExpired):  # Slurm ends a node that hangs, with the job
            srun.communicate(timeout=20)


def _read_lines(output: IO[str], n_nodes: int) -> list[str]:
    """Returns the next line of each node. Raises `InputError` if one of them has failed."""
    lines = []
    for line in output:
        if line.startswith(_MARK):
            lines.append(line.removeprefix(_MARK).strip())
        if len(lines) == n_nodes:
            return lines
    raise InputError(
        f"Ray did not start on the job's other nodes; the cause is above. Each must see {sys.executable}, "
        "and reach the first node. Or use --nodes=1."
    )


def _serve() -> None:
    """Lends this node to the driver, until the input ends or Slurm ends the job."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(_MARK, os.environ["SLURM_LAUNCH_NODE_IPADDR"], flush=True)
    with suppress(KeyboardInterrupt), _within_the_allocation():
        if answer := sys.stdin.readline():
            head, token = answer.split()
            with session.private(preloads=True, token=token) as folder:
                ray_private.start_node(folder, head, **_resources())
                print(_MARK, "joined", flush=True)
                sys.stdin.read()


if __name__ == "__main__" and slurm.this_node() != sys.argv[1]:
    try:
        _serve()
    except OSError as error:  # a full disk, or a head that cannot be reached
        sys.exit(f"{slurm.this_node()}: {error}")

"""The Slurm job that this process runs in: its share of this node, and its return to the queue at the time limit."""

import logging
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cate_sweep.cores import usable_cores
from cate_sweep.errors import InputError

log = logging.getLogger(__name__)

ADDRESS = "slurm"  # `--address slurm` stands for the nodes of this job.

_TIME_IS_SHORT = signal.SIGUSR2  # slurm.sbatch asks for this one, since Tune takes SIGUSR1 for itself


class Share(NamedTuple):
    """What a job may use of one node."""

    cpus: int
    gpus: int
    memory: int | None  # bytes, or None for all of the node's


def this_node() -> str:
    """Returns Slurm's name for this machine. Raises `InputError` unless this is a job on a compute node."""
    if not (name := os.environ.get("SLURMD_NODENAME")):
        raise InputError("--address slurm works only inside a Slurm job. Start one: sbatch cluster/slurm.sbatch SPACE")
    return name


def n_nodes() -> int:
    return int(os.environ["SLURM_JOB_NUM_NODES"])


def share() -> Share:
    """Returns the job's share of this node. Ray would take the whole node."""
    cpus = int(os.environ["SLURM_CPUS_ON_NODE"])
    gpus = len([name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name not in ("", "-1")])
    counts = {"NODE": 1, "CPU": cpus, "GPU": gpus}
    megabytes = max(count * int(os.environ.get(f"SLURM_MEM_PER_{unit}", 0)) for unit, count in counts.items())
    return Share(min(cpus, usable_cores()), gpus, megabytes * 2**20 or None)


@contextmanager
def requeued_near_time_limit(folder: Path) -> Iterator[None]:
    """Interrupts the block when Slurm warns of the time limit, and then puts the job back into the queue.

    Raises `InputError` instead if the job has added nothing to the sweep's folder, since the next would fare the same.
    """
    before, is_time_short = _stored_work(folder), False

    def stop(*_: object) -> None:
        nonlocal is_time_short
        is_time_short = True
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as the command does, for a job that calls `run`
    handler = signal.signal(_TIME_IS_SHORT, stop)
    try:
        yield
    except KeyboardInterrupt:
        if is_time_short:
            if _stored_work(folder) <= before:
                raise InputError(
                    "The job's time ran out before any trial or checkpoint was stored, so it is not requeued. "
                    "Submit it with a longer --time."
                ) from None
            _requeue()
        raise
    finally:
        signal.signal(_TIME_IS_SHORT, handler)


def _stored_work(folder: Path) -> set[object]:
    """Returns an item for each finished trial, stage run and checkpoint in a sweep's folder."""
    from cate_sweep.store.lookup import Damaged, finished_trials

    work: set[object] = {
        (path, path.stat().st_mtime_ns) for kind in ("stages", "checkpoints") for path in folder.glob(f"{kind}/*.npz")
    }
    with suppress(Damaged):  # the run sets that file aside
        work |= finished_trials(folder)
    return work


def _requeue() -> None:
    """Puts this job back into the queue, unless it has been cancelled meanwhile. Slurm says why if it refuses."""
    job = os.environ["SLURM_JOB_ID"]
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):  # the last task's own id stands for the whole array
        job = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    if "JobState=RUNNING" in subprocess.run(["scontrol", "show", "job", job], stdout=subprocess.PIPE).stdout.decode():
        log.info("The time limit is near, so job %s goes back into the queue. It will go on from here.", job)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm answers with one, and all is stored
        subprocess.run(["scontrol", "requeue", job])

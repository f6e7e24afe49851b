"""Keeping a run on some of this machine's cores, for `--cpus`."""

import os
import socket
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

# A library sizes its pool of threads as it loads. These load before the limit, so that they are whole again after it.
_THREADED_LIBRARIES = "scipy.linalg", "sklearn", "pyarrow"
_SAMPLING_SECONDS = 0.1


@contextmanager
def limited_to_cores(count: int) -> Iterator[None]:
    """Keeps this process, and each one that it starts, on `count` cores for the length of the block.

    The kernel enforces that, so it also holds for a user's code that starts threads of its own.
    """
    for library in _THREADED_LIBRARIES:
        import_module(library)
    threads = torch.get_num_threads()
    with ExitStack() as stack:
        stack.enter_context(_pinned(_claim_cores(count, stack)))
        stack.callback(torch.set_num_threads, threads)
        stack.enter_context(threadpool_limits(min(count, threads)))  # more would only wait for each other
        torch.set_num_threads(min(count, threads))
        yield


def _claim_cores(count: int, stack: ExitStack) -> set[int]:
    """Chooses the cores that are least in use, and marks them as taken until the stack closes.

    The mark is a name in Linux's abstract socket namespace, which all users share and which ends with its process.
    It keeps apart runs that start at the same moment. Marked cores are shared only when no others are left.
    """
    cores = _cores_by_preference()
    claimed: list[int] = []
    for core in cores:
        if len(claimed) < count:
            with suppress(OSError):
                stack.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0cate-sweep-core-{core}")
                claimed.append(core)
    return set([*claimed, *(core for core in cores if core not in claimed)][:count])


def _cores_by_preference() -> list[int]:
    """Returns the usable cores, idle ones first, and one hyperthread of each physical core before any second one."""
    before = _idle_seconds()
    time.sleep(_SAMPLING_SECONDS)
    idle = {core: seconds - before.get(core, 0) for core, seconds in _idle_seconds().items()}
    seen: Counter[str] = Counter()
    ranks = {}
    for core in sorted(os.sched_getaffinity(0), key=lambda core: -idle.get(core, 0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        physical = siblings.read_text() if siblings.exists() else str(core)
        ranks[core] = idle.get(core, 0) < _SAMPLING_SECONDS / 2, seen[physical]
        seen[physical] += 1
    return sorted(ranks, key=ranks.__getitem__)


def _idle_seconds() -> dict[int, float]:
    """Returns how long each core has been idle since the machine started."""
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines() if line[3:4].isdigit())
    return {int(row[0].removeprefix("cpu")): int(row[4]) / os.sysconf("SC_CLK_TCK") for row in rows}


@contextmanager
def _pinned(cores: set[int]) -> Iterator[None]:
    """Keeps all of this process's threads on these cores. Afterwards each is free again, including the new ones."""
    own, before = os.sched_getaffinity(0), {}
    try:
        for thread in _threads():
            with suppress(ProcessLookupError):  # it has just ended
                before[thread] = os.sched_getaffinity(thread)
                os.sched_setaffinity(thread, cores)
        yield
    finally:
        for thread in _threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, before.get(thread, own))


def _threads() -> list[int]:
    return [int(path.name) for path in Path("/proc/self/task").iterdir()]

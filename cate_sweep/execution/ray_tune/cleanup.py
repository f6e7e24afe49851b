"""A small process that ends the driver's private Ray and removes its folder, even if the driver is killed."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cleanup_process(folder: str) -> Iterator[int]:
    """Yields a new process group. When the block or this process ends, the group is killed and the folder removed."""
    command = [sys.executable, "-I", "-S", __file__, folder]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
    try:
        yield process.pid
    finally:
        process.communicate(b"\n")


def _clean_up(folder: str) -> None:
    """Waits until the driver writes a line or dies, then kills this process group and removes the folder."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler sends it to every process of a job
    sys.stdin.readline()
    group = os.getpgrp()
    if os.fork():
        os.wait()
        return
    os.setsid()  # only a child can leave the group that its parent leads
    os.killpg(group, signal.SIGKILL)
    for _ in range(3):  # a dying process may still write a file
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _clean_up(sys.argv[1])

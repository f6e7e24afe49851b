"""Counts the CPU cores that cate-sweep may use."""

import os


def usable_cores() -> int:
    """Returns the number of cores that this process may run on, which Slurm or `taskset` can limit."""
    return os.process_cpu_count() or 1

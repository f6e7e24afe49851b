"""Imports a pack's libraries into a new worker of the private Ray, while the driver is still planning the sweep.

A copy of this file lies in that Ray's folder, and each worker imports the copy as it starts. It must not import
cate_sweep, since the worker gets the driver's `sys.path` only later.
"""

import gc
import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path

MODULE = "cate_sweep_preload"  # the name of the copy
OPT_OUT = "CATE_SWEEP_NO_PRELOAD"  # A worker with this environment variable preloads nothing.

_MOST_WORKERS = 8  # Ray starts one for each core, and the plan may not need them all


def _claim_place() -> bool:
    """Claims one of the `_MOST_WORKERS` places for preloading by creating a file, and returns whether one was free."""
    for place in range(_MOST_WORKERS):
        with suppress(FileExistsError):
            Path(__file__).with_name(f"preloaded-{place}").touch(exist_ok=False)
            return True
    return False


if __name__ == MODULE and OPT_OUT not in os.environ and _claim_place():
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # as Ray would set it before these imports
    gc.disable()  # imports make no garbage, yet searching for it takes a fifth of their time
    try:
        import_module("ray.tune")
        import_module("torch")
    finally:
        gc.freeze()
        gc.enable()

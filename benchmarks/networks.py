"""Times the built-in networks for raw EEG against braindecode's, on the CPU. The data is noise.

python -m benchmarks.networks steps [--compiled] [--networks NAME...]
python -m benchmarks.networks sweep [--epochs N]

Install braindecode first. If its torchaudio fails to load beside PyTorch for the CPU, delete torchaudio/lib/*.so.

`steps` times a step on 64 clips on one core, with its batch, its random numbers and Adam. `sweep` times six configs of
EEGNet at the size of BCI IV 2a on all cores, from the start of each side's command, with an empty cache.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import yaml

from benchmarks import networks_rival as rival
from cate_sweep import Results
from cate_sweep.engine.layers import has_bfloat16
from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.training import Trainer
from cate_sweep.execution.worker import numerical_settings
from cate_sweep.methods import find_method
from cate_sweep.methods.method import Context

SAMPLES = [(22, 1000), (3, 500)]
CLIPS = 288  # in each of the sweep's two sessions
DTYPES = ["float32", "bfloat16"] if has_bfloat16("cpu") else ["float32"]
# Ray's workers keep freed memory, rather than fault its pages in at every step. Here both sides do.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**31), "MALLOC_MMAP_THRESHOLD_": str(2**30)}


def noise(count: int, sample: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    return np.random.default_rng(0).standard_normal((count, *sample), np.float32), np.arange(count) % rival.CLASSES


def our_steps(name: str, x: np.ndarray, y: np.ndarray, options: Options) -> Iterator[float]:
    """Yields after each epoch, which is one step."""
    (stage,) = find_method(name)(epochs=1000).stages(Context(has_source=False, has_domains=False))
    return Trainer([Member(stage, Data(Shape(x.shape[1:], rival.CLASSES), x, y, (len(x),)))], 0, options).run()


def milliseconds(steps: Iterator, patience: float = 1.5) -> float:
    """Returns the median of the steps after the first: at least three, and all that start within `patience` seconds."""
    next(steps)
    times = [time.perf_counter()]
    while len(times) <= 3 or times[-1] - times[0] < patience:
        next(steps)
        times.append(time.perf_counter())
    return 1000 * statistics.median(np.diff(times))


def time_steps(names: list[str], compiled: bool) -> None:
    engines = {"Engine": False, "Compiled": True} if compiled else {"Engine": False}
    print(f"| Network | Sample | braindecode, ms | {', ms | '.join(engines)}, ms |")
    print("|---|---|--:|" + "--:|" * len(engines))
    for name, sample in itertools.product(names, SAMPLES):
        x, y = noise(rival.BATCH_SIZE, sample)
        loops = itertools.product(DTYPES, rival.LAYOUTS)
        theirs, *best = min((milliseconds(rival.steps(name, x, y, *loop)), *loop) for loop in loops)
        cells = [f"{theirs:.0f} ({', '.join(best)})"]
        for compiles in engines.values():
            ours = milliseconds(our_steps(name, x, y, Options("cpu", DTYPES[-1], compiled=compiles)))
            cells.append(f"{ours:.3g} ({theirs / ours:.1f}x)")
        print(f"| `{name}` | {sample[0]} × {sample[1]:,} | {' | '.join(cells)} |", flush=True)


def time_sweep(epochs: int, folder: Path, dtype: str, layout: str) -> None:
    x, y = noise(2 * CLIPS, SAMPLES[0])
    names = [f"E{number}" for number in range(x.shape[1])]
    columns = {"y": y, "subject": np.ones(len(y), int), "session": np.repeat([1, 2], CLIPS)}
    np.savez(arrays := folder / "noise.npz", x=10 * x, sfreq=250, ch_names=names, **columns)
    space = {
        "name": "eegnet",
        "protocol": "cross-session",
        "method": "eegnet",
        "device": "cpu",
        "datasets": {"noise": {"arrays": str(arrays)}},
        "tasks": [{"target": "noise", "train_sessions": [1], "test_sessions": [2]}],
        "params": {"epochs": epochs},
        "studies": {"rates": rival.GRID},
    }
    (folder / "space.yaml").write_text(yaml.safe_dump(space))

    def seconds(*command: object, **settings: str) -> float:
        start = time.perf_counter()
        environment = os.environ | settings | {"CATE_SWEEP_CACHE": str(folder / "cache")}
        subprocess.run([sys.executable, "-m", *map(str, command)], env=environment, check=True, stdout=sys.stderr)
        return time.perf_counter() - start

    ours = seconds("cate_sweep", "run", folder / "space.yaml", "--out", folder / "sweep")
    trials = Results(folder / "sweep").trials()
    assert len(trials) == 6 and (trials.n_train == CLIPS).all() and trials.accuracy.notna().all()
    print(f"cate-sweep: {ours:.1f} s, {'compiled' if trials.compiled.any() else 'not compiled'}", flush=True)
    theirs = seconds(rival.__name__, arrays, epochs, dtype, layout, **ALLOCATOR)
    print(f"braindecode ({dtype}, {layout}): {theirs:.1f} s, or {theirs / ours:.1f}x as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["steps", "sweep"])
    parser.add_argument("--networks", nargs="+", choices=list(rival.NETWORKS), default=list(rival.NETWORKS))
    parser.add_argument("--compiled", action="store_true", help="adds the compiled engine, and minutes of compiling")
    parser.add_argument("--epochs", type=int, default=35)
    given = parser.parse_args()
    if given.part == "steps" and not ALLOCATOR.items() <= os.environ.items():  # glibc reads them only at the start
        os.execve(sys.executable, sys.orig_argv, os.environ | ALLOCATOR)
    with numerical_settings(threads=1), tempfile.TemporaryDirectory() as folder:
        print(torch.cpu.get_capabilities()["cpu_name"], end="\n\n")
        if given.part == "steps":
            time_steps(given.networks, given.compiled)
        else:
            x, y = noise(rival.BATCH_SIZE, SAMPLES[0])
            loops = itertools.product(DTYPES, rival.LAYOUTS)
            best = min(loops, key=lambda loop: milliseconds(rival.steps("eegnet", x, y, *loop)))
            time_sweep(given.epochs, Path(folder), *best)


if __name__ == "__main__":
    main()

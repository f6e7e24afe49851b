"""Times the built-in networks for raw EEG against braindecode's, on the GPU if there is one. The data is noise.

python -m benchmarks.networks steps [--compiled] [--networks NAME...]
python -m benchmarks.networks sweep [--epochs N]

Install braindecode first, with MNE 1.13. If its torchaudio fails to load, delete torchaudio/lib/*.so.

`steps` times a step on 64 clips with one core, with its batch, its random numbers and Adam. `sweep` times six configs
of EEGNet at the size of BCI IV 2a, from the start of each side's command, with an empty cache. It has one subject on a
CPU, and nine on a GPU.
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
from dataclasses import replace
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
ON_GPU = torch.cuda.is_available()
DEVICE, SUBJECTS, PROCESSES = ("cuda", 9, 4) if ON_GPU else ("cpu", 1, os.cpu_count())
STEPS, PATIENCE = (5, 0.15) if ON_GPU else (1, 1.5)  # the steps of a timed epoch, and the seconds that are timed
DTYPES = ["float32", "bfloat16"] if has_bfloat16(DEVICE) else ["float32"]
# Ray's workers keep freed memory, rather than fault its pages in at every step. Here both sides do.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**31), "MALLOC_MMAP_THRESHOLD_": str(2**30)}


def noise(count: int, sample: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    return np.random.default_rng(0).standard_normal((count, *sample), np.float32), np.arange(count) % rival.CLASSES


def our_epochs(name: str, x: np.ndarray, y: np.ndarray, options: Options, size: int) -> Iterator[float]:
    (stage,) = find_method(name)(epochs=10_000).stages(Context(has_source=False, has_domains=False))
    return Trainer([Member(stage, Data(Shape(x.shape[1:], rival.CLASSES), x, y, (len(x),)))] * size, 0, options).run()


def milliseconds(epochs: Iterator) -> float:
    """Returns a step's median time after the first epoch, from at least three epochs and all that start in time."""
    next(epochs)
    times = [time.perf_counter()]
    while len(times) <= 3 or times[-1] - times[0] < PATIENCE:
        next(epochs)
        times.append(time.perf_counter())
    return 1000 * statistics.median(np.diff(times)) / STEPS


def fastest_rival(name: str, x: np.ndarray, y: np.ndarray, graphed: str) -> tuple[float, rival.Loop]:
    loops = [rival.Loop(DEVICE, dtype, layout, graphed) for dtype in DTYPES for layout in rival.LAYOUTS]
    return min((milliseconds(loop.epochs(loop.build(name, x), x, y)), loop) for loop in loops)


def time_steps(names: list[str], compiled: bool) -> None:
    options = Options(DEVICE, DTYPES[-1], stacked=ON_GPU, recorded=ON_GPU)
    engines = {"Engine": (options, 1)} | ({"In a stack of 16": (options, 16)} if ON_GPU else {})
    engines |= {"Compiled": (replace(options, compiled=True), 16 if ON_GPU else 1)} if compiled else {}
    rivals = {"braindecode": ""} | ({"With a CUDA graph": "graphed"} if ON_GPU else {})
    print(f"| Network | Sample | {', ms | '.join(rivals | engines)}, ms |")
    print("|---|---|" + "--:|" * len(rivals | engines))
    for name, sample in itertools.product(names, SAMPLES):
        x, y = noise(STEPS * rival.BATCH_SIZE, sample)
        theirs = [fastest_rival(name, x, y, graphed) for graphed in rivals.values()]
        cells = [f"{found:.3g} ({loop.dtype}, {loop.layout})" for found, loop in theirs]
        for options, size in engines.values():
            with numerical_settings(threads=1):
                ours = milliseconds(our_epochs(name, x, y, options, size)) / size
            cells.append(f"{ours:.3g} ({min(theirs)[0] / ours:.1f}x)")
        print(f"| `{name}` | {sample[0]} × {sample[1]:,} | {' | '.join(cells)} |", flush=True)


def time_sweep(epochs: int, folder: Path) -> None:
    _, loop = fastest_rival("eegnet", *noise(STEPS * rival.BATCH_SIZE, SAMPLES[0]), "graphed" * ON_GPU)
    x, y = noise(SUBJECTS * 2 * CLIPS, SAMPLES[0])
    names = [f"E{number}" for number in range(x.shape[1])]
    subject, session, _ = 1 + np.indices((SUBJECTS, 2, CLIPS)).reshape(3, -1)
    columns = {"y": y, "subject": subject, "session": session}
    np.savez(arrays := folder / "noise.npz", x=10 * x, sfreq=250, ch_names=names, **columns)
    space = {
        "name": "eegnet",
        "protocol": "cross-session",
        "method": "eegnet",
        "device": DEVICE,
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
    assert len(trials) == 6 * SUBJECTS and (trials.n_train == CLIPS).all() and trials.accuracy.notna().all()
    print(f"cate-sweep: {ours:.1f} s, {'compiled' if trials.compiled.any() else 'not compiled'}", flush=True)
    theirs = seconds(rival.__name__, arrays, epochs, PROCESSES, *loop, **ALLOCATOR)
    print(f"braindecode ({' '.join(loop)}): {theirs:.1f} s, or {theirs / ours:.1f}x as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["steps", "sweep"])
    parser.add_argument("--networks", nargs="+", choices=list(rival.NETWORKS), default=list(rival.NETWORKS))
    parser.add_argument("--compiled", action="store_true", help="adds the compiled engine, and minutes of compiling")
    parser.add_argument("--epochs", type=int, default=35)
    given = parser.parse_args()
    if given.part == "steps" and not ALLOCATOR.items() <= os.environ.items():  # glibc reads them only at the start
        os.execve(sys.executable, sys.orig_argv, os.environ | ALLOCATOR)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    print(torch.cuda.get_device_name() if ON_GPU else torch.cpu.get_capabilities()["cpu_name"], end="\n\n")
    if given.part == "steps":
        time_steps(given.networks, given.compiled)
    else:
        with tempfile.TemporaryDirectory() as folder:
            time_sweep(given.epochs, Path(folder))


if __name__ == "__main__":
    main()

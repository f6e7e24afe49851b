"""The driver's memory and processor time in sweeps of tiny trials: python benchmarks/scale.py [--pack N] [TRIALS]..."""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import cate_sweep
from tests.support import toy_space, toy_table

SUBJECTS = 20


def measure(trials: int, pack: int | None) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of this process alone, and its largest size in MB."""
    with tempfile.TemporaryDirectory() as name:
        rates = {"lr": [(1000 + step) / 1e6 for step in range(trials // SUBJECTS)]}
        keys = {"method": "linear", "params": {"epochs": 1}, "studies": {"rates": rates}, "compile": False}
        space = toy_space(Path(name), toy_table(subjects=SUBJECTS), **keys)
        start = time.monotonic()
        results = cate_sweep.run(space, out=Path(name, "out"), pack=pack)
        usage, seconds = resource.getrusage(resource.RUSAGE_SELF), time.monotonic() - start
        ids = results.trials(["status"])["trial_id"]
        assert len(ids) == ids.nunique() == trials
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="*", default=[10_000, 100_000], help=f"multiples of {SUBJECTS}")
    parser.add_argument("--pack", type=int)
    options = parser.parse_args()
    print("  trials  clock s  driver s  driver MB  driver ms a trial, beyond the first run's")
    start_up = None
    for trials in SUBJECTS, *options.trials:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            seconds, own, memory = fresh.submit(measure, trials, options.pack).result()
        start_up = start_up or own
        print(
            f"{trials:8,} {seconds:8.0f} {own:9.1f} {memory:10.0f} {1000 * (own - start_up) / trials:9.2f}", flush=True
        )


if __name__ == "__main__":
    main()

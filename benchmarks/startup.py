"""The fixed cost of a run: sweeps with next to no training, from the command's start to its end. Simulated data.

python -m benchmarks.startup
"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.ablation import ONE_TASK, SPACE, simulated_corpora
from tests.support import COMMAND, toy_space

REPEATS = 3


def seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([*COMMAND, "run", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    brief = [ONE_TASK, "params={pretrain_epochs: 1, pretrain_windows: 256, epochs: 1}", "studies={}", "subjects=[1,2]"]
    with tempfile.TemporaryDirectory() as scratch:
        tiny = toy_space(Path(scratch))
        cases = {
            "Six tiny trials, through Ray": [tiny, "--executor=ray", "--set=seeds=[0,1]"],
            "Two one-epoch trials on a full-size task, through Ray": [
                *(SPACE, "--executor=ray", "--data", simulated_corpora()),
                *(f"--set={text}" for text in brief),
            ],
            "Six tiny trials, which `auto` trains without Ray": [tiny, "--set=seeds=[0,1]"],
        }
        print("| Sweep | Seconds | Again, with nothing to do |\n|---|--:|--:|")
        for number, (name, arguments) in enumerate(cases.items()):
            times = [seconds(*arguments, "--out", f"{scratch}/{number}-{repeat}") for repeat in range(REPEATS)]
            again = seconds(*arguments, "--out", f"{scratch}/{number}-0")
            print(f"| {name} | {statistics.median(times):.1f} | {again:.1f} |", flush=True)


if __name__ == "__main__":
    main()

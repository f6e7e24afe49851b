"""Times `summarize` and `report` as whole processes, on made-up sweeps.

python -m benchmarks.summaries
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cate_sweep.store import Store
from tests.report.sweeps import ABLATION, SIX_TASKS, MadeUp, made_up, typed

COMMAND = [sys.executable, "-c", "from cate_sweep.cli import main; main()"]


def measure(case: str, *arguments: str | Path, repeats: int = 3) -> None:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([*COMMAND, *arguments], check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    print(f"{statistics.median(seconds):6.2f} s  {arguments[0]}: {case}", flush=True)


def write_in_parts(sweep: MadeUp, folder: Path, size: int) -> None:
    """As a running sweep lies on disk."""
    MadeUp(sweep.manifest, sweep.members, sweep.trials[:0]).write(folder)
    trials = typed("trials", sweep.trials)
    with Store(folder) as store:
        for start in range(0, len(trials), size):
            store.add({"trials": trials.slice(start, size)})


def main(root: Path) -> None:
    usual = made_up(ABLATION, SIX_TASKS, n_subjects=17).with_details(n_test=900, n_pretrain=200, n_epochs=20)
    usual.details["embeddings"] = usual.details["embeddings"].groupby("trial_id").head(200)
    usual.write(root / "usual", merge=True)
    measure(f"{len(usual.trials):,} trials", "summarize", root / "usual")
    measure(f"{len(usual.trials):,} trials", "report", root / "usual")
    for size in 20, 1:
        write_in_parts(usual, root / f"parts-{size}", size)
        measure(f"{len(usual.trials):,} trials, unmerged in parts of {size}", "summarize", root / f"parts-{size}")

    grid = {"lr": [0.0005 * (i + 1) for i in range(47)], "mask_prob": [0.05 + 0.01 * i for i in range(48)]}
    large = {
        "seeds": made_up(ABLATION, SIX_TASKS, n_subjects=15, sessions=(1, 2, 3), seeds=range(38)),
        "configs": made_up({"grid": grid}, SIX_TASKS, n_subjects=15),
    }
    for name, sweep in large.items():
        sweep.with_details(n_test=3, n_pretrain=0, n_epochs=1).write(root / name, merge=True)
        measure(f"{len(sweep.trials):,} trials, many {name}", "summarize", root / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))

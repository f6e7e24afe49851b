"""Sweeps that the engine was not tuned on, beside the extrapolated time of the careful peer at the same precision.

The data is simulated, and the device is the CPU.

python -m benchmarks.untuned [CASE]...
"""

import os
import sys
import tempfile
from contextlib import redirect_stdout

import numpy as np
import pandas as pd

from benchmarks.ablation import ONE_TASK, SPACE, careful_peer, extrapolate, run_ours, simulated_corpora
from cate_sweep import Results, preprocessing
from cate_sweep.planning.plan import Plan
from cate_sweep.space import load_space

NOISE = "studies={noise: {noise_cap: [0.01, 0.02, 0.03, 0.05]}}"
BASE = [ONE_TASK, NOISE, "published=[]", "params.pretrain_epochs=40", "subjects=[1,2,3,4,5,6]"]
TABLES = "tasks=[{source: origin, target: own}]"
ONE_TRIAL = ["studies={}", "subjects=[1]", "params.pretrain_epochs=200"]
CASES = {
    "d_model 64": ["params.d_model=64", "params.pretrain_epochs=100"],
    "d_model 512": ["params.d_model=512", "params.pretrain_epochs=20", "subjects=[1,2]"],
    "19 channels, unequal subjects": [TABLES],
    "lr grid, four seeds": ["studies={lr: {lr: [1e-4, 1e-3]}}", "seeds=[0,1,2,3]", "subjects=[1,2,3]"],
    "one trial": ONE_TRIAL,
    "one trial, a tenth of the source": [*ONE_TRIAL, "params.pretrain_windows=915"],
    "no compiler": ["compile=false"],
}


def write_table(name, folder):
    """19 channels, and subject n without n windows at the end of each clip."""
    corpus = preprocessing.load(name, root=simulated_corpora(), sessions=[1])
    columns = [f"{channel}_{band}" for channel in corpus.channels[:19] for band in corpus.bands]
    table = pd.DataFrame(corpus.x[:, :19].reshape(len(corpus.x), -1), columns=columns)
    table = table.assign(subject=corpus.subject, clip=corpus.clip, label=corpus.label)
    from_end = table.groupby(["subject", "clip"]).cumcount(ascending=False)
    table[from_end >= np.minimum(corpus.subject.astype(int), 10)].to_parquet(path := f"{folder}/{name}.parquet")
    return path


def measure(changes, scratch):
    overrides = [f"data={simulated_corpora()}", "device=cpu", *BASE, *changes]
    if TABLES in changes:
        origin, own = (write_table(name, scratch) for name in ("seed-v", "seed-iv"))
        overrides += [f"datasets={{origin: {{features: {origin}}}, own: {{features: {own}}}}}"]
    if "compile=false" not in changes:  # warms the caches
        brief = ["params.pretrain_epochs=1", "params.epochs=1", "studies={}", "subjects=[1]", "seeds=[0]"]
        run_ours([*overrides, *brief, "compile=true"], f"{scratch}/brief")
    ours = run_ours(overrides, f"{scratch}/whole")
    trials = Results(f"{scratch}/whole").trials()
    plan, cores = Plan(load_space(SPACE, overrides=overrides), "float32"), os.cpu_count()
    careful = careful_peer(trials.compute_dtype[0] == "bfloat16")
    with redirect_stdout(sys.stderr):
        theirs, _ = extrapolate([careful], plan, {1 if len(plan.trials) == 1 else cores}, "cpu")[careful]
    return len(trials), theirs, ours


if __name__ == "__main__":
    print("| Case | Trials | Careful, s (extrapolated) | cate-sweep, s | Ratio |\n|---|--:|--:|--:|--:|")
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            trials, theirs, ours = measure(CASES[case], folder)
        print(f"| {case} | {trials} | {theirs:.0f} | {ours:.0f} | {theirs / ours:.1f}x |", flush=True)

"""Small made-up datasets, and ways to run a sweep on them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import yaml

from cate_sweep.engine.pack import Options
from cate_sweep.execution.local import train_locally
from cate_sweep.planning.plan import Plan
from cate_sweep.space import load_space

COMMAND = [sys.executable, "-m", "cate_sweep"]
COLUMNS = [f"{channel}_{band}" for channel in ("F3", "F4", "O1") for band in ("theta", "alpha", "beta", "gamma")]
TINY = {"d_model": 8, "d_hidden": 8, "pretrain_epochs": 2, "epochs": 3, "batch_size": 16, "lr": 0.01}


def cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)


def toy_table(subjects=3, sessions=1, clips=6, windows=8, signal=1.0, clip_effect=0.2, noise=1.0, seed=0):
    """DE-like features of two classes, which take turns clip by clip."""
    rng = np.random.default_rng(seed)
    pattern = np.random.default_rng(99).normal(size=len(COLUMNS))
    frames = []
    for subject, session, clip in np.ndindex(subjects, sessions, clips):
        mean = 3 + signal * pattern * (clip % 2) + clip_effect * rng.normal(size=len(COLUMNS))
        values = pd.DataFrame(mean + noise * rng.normal(size=(windows, len(COLUMNS))), columns=COLUMNS)
        names = {"subject": f"s{subject + 1}", "session": session + 1, "clip": clip + 1, "label": "ab"[clip % 2]}
        frames.append(values.assign(**names))
    return pd.concat(frames, ignore_index=True)


def toy_space(folder, target=None, **keys):
    """Writes a cross-corpus search space with its two tables. `keys` replace its top-level keys."""
    folder.mkdir(parents=True, exist_ok=True)
    toy_table(seed=1).to_csv(folder / "origin.csv", index=False)
    (toy_table() if target is None else target).to_csv(folder / "toy.csv", index=False)
    space = {
        "name": "toy",
        "datasets": {"origin": {"features": "origin.csv"}, "toy": {"features": "toy.csv"}},
        "tasks": [{"source": "origin", "target": "toy"}],
        "params": TINY,
    }
    (path := folder / "space.yaml").write_text(yaml.safe_dump(space | keys, sort_keys=False))
    return path


def plan_of(path, *overrides, dtype="float32"):
    return Plan(load_space(path, overrides=overrides), dtype)


def train(stage_run):
    """A stage run's result, after its earlier stages."""
    return train_locally([stage_run], Options(compute_dtype=stage_run.compute_dtype))[0]

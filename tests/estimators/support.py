"""A small raw dataset, and sweeps on it."""

import numpy as np
import yaml

import cate_sweep

CHANNELS = ["C3", "CZ", "C4", "PZ", "OZ"]


def clips(n_classes=2, subjects=1, per_class=15, signal=1.0, seed=0):
    """Mixed noise on channels of unequal size. Each class has more power in one source, and an evoked wave there."""
    rng = np.random.default_rng(seed)
    y = np.concatenate([rng.permutation(np.arange(n_classes * per_class) % n_classes) for _ in range(subjects)])
    x = rng.normal(size=(len(y), len(CHANNELS), 64))
    x[np.arange(len(y)), y] *= 1 + 0.3 * signal
    x[np.arange(len(y)), y] += 0.4 * signal * np.sin(np.arange(64) / 4)
    mixing = (np.eye(5) + 0.3 * rng.normal(size=(5, 5))) * np.array([5, 10, 20, 10, 40])[:, None]
    subject = np.repeat(np.arange(subjects) + 1, n_classes * per_class)
    return {"x": (mixing @ x).astype(np.float32), "y": y, "subject": subject, "sfreq": 64.0, "ch_names": CHANNELS}


def space_on(folder, arrays, method, params=None, **keys):
    """Writes the arrays, and a within-session search space on them."""
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "toy.npz", **arrays)
    space = {"name": "toy", "protocol": "within-session", "method": method, "params": {"folds": 3} | (params or {})}
    space |= {"datasets": {"toy": {"arrays": "toy.npz"}}, "tasks": [{"target": "toy"}]}
    (path := folder / "space.yaml").write_text(yaml.safe_dump(space | keys, sort_keys=False))
    return path


def sweep(path, **options):
    return cate_sweep.run(path, **{"out": path.parent / "out", "executor": "local"} | options)


def stored_probabilities(results, trial_id):
    return np.array(results.table("predictions", ["probabilities"], [trial_id])["probabilities"].to_pylist())

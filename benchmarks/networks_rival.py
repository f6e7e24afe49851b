"""braindecode's networks in a careful loop: data in memory, fused Adam, and one process for each core.

python -m benchmarks.networks_rival ARRAYS.npz EPOCHS DTYPE LAYOUT

That trains EEGNet on session 1 for each config of `GRID`, tests it once on session 2, and stores nothing.
"""

import itertools
import multiprocessing
import sys
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

with warnings.catch_warnings(action="ignore"):
    from braindecode.models import EEGConformer, EEGNet, ShallowFBCSPNet

NETWORKS = {"eegnet": EEGNet, "shallow_convnet": ShallowFBCSPNet, "eeg_conformer": EEGConformer}
LAYOUTS = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last}
GRID = {"lr": [3e-4, 1e-3, 3e-3], "dropout": [0.25, 0.5]}
BATCH_SIZE, CLASSES = 64, 4


def build(name: str, x: np.ndarray, layout: str, **arguments: float) -> nn.Module:
    with warnings.catch_warnings(action="ignore"):
        model = NETWORKS[name](n_chans=x.shape[1], n_times=x.shape[2], n_outputs=CLASSES, **arguments)
    return model.to(memory_format=LAYOUTS[layout])


def logits(model: nn.Module, x: Tensor, dtype: str) -> Tensor:
    with torch.autocast("cpu", enabled=dtype == "bfloat16"):
        return model(x).float()


def epochs(model: nn.Module, x: np.ndarray, y: np.ndarray, dtype: str, lr: float = 1e-3) -> Iterator[None]:
    """Trains without end, and yields after each epoch."""
    clips, labels = torch.from_numpy(x), torch.from_numpy(y)
    optimizer = torch.optim.Adam(model.train().parameters(), lr, fused=True)
    while True:
        for rows in torch.randperm(len(x)).split(BATCH_SIZE):
            optimizer.zero_grad()
            F.cross_entropy(logits(model, clips[rows], dtype), labels[rows]).backward()
            optimizer.step()
        yield


def steps(name: str, x: np.ndarray, y: np.ndarray, dtype: str, layout: str) -> Iterator[None]:
    """Yields after each step on one batch."""
    return epochs(build(name, x, layout), x, y, dtype)


def accuracy(arrays: str, n_epochs: int, dtype: str, layout: str, lr: float, dropout: float) -> float:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    with np.load(arrays) as file:
        x, y, trains = file["x"], file["y"], file["session"] == 1
    x = (x - x[trains].mean((0, 2), keepdims=True)) / x[trains].std((0, 2), keepdims=True)
    model = build("eegnet", x, layout, drop_prob=dropout)
    list(itertools.islice(epochs(model, x[trains], y[trains], dtype, lr), n_epochs))
    with torch.inference_mode():
        scores = [logits(model.eval(), batch, dtype) for batch in torch.from_numpy(x[~trains]).split(BATCH_SIZE)]
    return float(np.mean(torch.cat(scores).argmax(1).numpy() == y[~trains]))


if __name__ == "__main__":
    arrays, n_epochs, dtype, layout = sys.argv[1:]
    with multiprocessing.get_context("fork").Pool() as pool:  # forked, so that braindecode is imported once
        train = partial(accuracy, arrays, int(n_epochs), dtype, layout)
        print(pool.starmap(train, itertools.product(*GRID.values()), chunksize=1))

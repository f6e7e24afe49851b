"""braindecode's networks in a careful loop: data on the device, fused Adam and, on a GPU, a CUDA graph for each model.

python -m benchmarks.networks_rival ARRAYS.npz EPOCHS PROCESSES DEVICE DTYPE LAYOUT [graphed]

That trains EEGNet on each subject's session 1 for each config of `GRID`, and tests it once on session 2.
"""

import itertools
import multiprocessing
import sys
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.peers import replayed

with warnings.catch_warnings(action="ignore"):
    from braindecode.models import EEGConformer, EEGNet, ShallowFBCSPNet

NETWORKS = {"eegnet": EEGNet, "shallow_convnet": ShallowFBCSPNet, "eeg_conformer": EEGConformer}
LAYOUTS = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last}
GRID = {"lr": [3e-4, 1e-3, 3e-3], "dropout": [0.25, 0.5]}
BATCH_SIZE, CLASSES = 64, 4


class Loop(NamedTuple):
    """One way to run the loop. The benchmarks take the fastest."""

    device: str
    dtype: str
    layout: str
    graphed: str = ""

    def build(self, name: str, x: np.ndarray, **arguments: float) -> nn.Module:
        with warnings.catch_warnings(action="ignore"):
            model = NETWORKS[name](n_chans=x.shape[1], n_times=x.shape[2], n_outputs=CLASSES, **arguments)
        return model.to(self.device, memory_format=LAYOUTS[self.layout])

    def logits(self, model: nn.Module, x: Tensor) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16, self.dtype == "bfloat16", cache_enabled=not self.graphed):
            return model(x).float()

    def epochs(self, model: nn.Module, x: np.ndarray, y: np.ndarray, lr: float = 1e-3) -> Iterator[float]:
        """Trains without end, and yields each epoch's last loss."""
        clips, labels = torch.as_tensor(x, device=self.device), torch.as_tensor(y, device=self.device)
        optimizer = torch.optim.Adam(model.train().parameters(), lr, fused=True, capturable=bool(self.graphed))

        def step(rows: Tensor) -> Tensor:
            optimizer.zero_grad()
            (loss := F.cross_entropy(self.logits(model, clips[rows]), labels[rows])).backward()
            optimizer.step()
            return loss.detach()

        train = replayed(step) if self.graphed else step
        while True:
            yield [train(rows) for rows in torch.randperm(len(x), device=self.device).split(BATCH_SIZE)][-1].item()


def accuracy(arrays: dict, n_epochs: int, loop: Loop, subject: int, lr: float, dropout: float) -> float:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    x, y, session = (arrays[name][arrays["subject"] == subject] for name in ("x", "y", "session"))
    trains = session == 1
    x = (x - x[trains].mean((0, 2), keepdims=True)) / x[trains].std((0, 2), keepdims=True)
    model = loop.build("eegnet", x, drop_prob=dropout)
    list(itertools.islice(loop.epochs(model, x[trains], y[trains], lr), n_epochs))
    with torch.inference_mode():
        batches = torch.as_tensor(x[~trains], device=loop.device).split(BATCH_SIZE)
        scores = torch.cat([loop.logits(model.eval(), batch) for batch in batches])
    return float(np.mean(scores.argmax(1).numpy(force=True) == y[~trains]))


if __name__ == "__main__":
    path, n_epochs, processes, *loop = sys.argv[1:]
    arrays = dict(np.load(path))

    def train(*config: float) -> float:
        return accuracy(arrays, int(n_epochs), Loop(*loop), *config)

    # The processes are forked, so that braindecode is imported and the data is read only once.
    with multiprocessing.get_context("fork").Pool(int(processes)) as pool:
        print(pool.starmap(train, itertools.product(np.unique(arrays["subject"]), *GRID.values()), chunksize=1))

"""Times an epoch of modules that need the plain step, in the engine and in a careful hand-written loop.

python -m benchmarks.plain_step [--device cuda] [--epochs N] [--models NAME...]

An epoch trains on 192 clips of noise in batches of 64, and predicts 64 to validate and 64 to test. The careful loop has
its data on the device and uses fused Adam. The four contenders take turns, and the first epoch of each is not timed.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cate_sweep.engine.layers import has_bfloat16
from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import ComputeDtype, Data, Member, Options
from cate_sweep.engine.probe import probe
from cate_sweep.engine.stage import Stage
from cate_sweep.engine.training import Trainer
from cate_sweep.execution.worker import numerical_settings
from cate_sweep.methods import find_method
from cate_sweep.methods.method import Context
from cate_sweep.source_code import name_definition

SIZES, BATCH, CLASSES = [(3, 500), (22, 1000)], 64, 4


class Lstm(nn.Module):
    """An LSTM over the time points."""

    def __init__(self, n_chans: int, n_outputs: int) -> None:
        super().__init__()
        self.rnn, self.out = nn.LSTM(n_chans, 32, batch_first=True), nn.Linear(32, n_outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.rnn(x.mT)[0][:, -1])


class Transformer(nn.Module):
    """PyTorch's default encoder layers, on patches of 25 time points."""

    def __init__(self, n_chans: int, n_outputs: int) -> None:
        super().__init__()
        self.patches, self.out = nn.Conv1d(n_chans, 64, 25, stride=25), nn.Linear(64, n_outputs)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 256, batch_first=True), 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.encoder(self.patches(x).mT).mean(1))


class MaxNorm(nn.Module):
    """A small convolutional network with `Dropout1d` and a max-norm constraint. Its steps take a few milliseconds."""

    def __init__(self, n_chans: int, n_times: int, n_outputs: int) -> None:
        super().__init__()
        layers = nn.Conv1d(n_chans, 16, 25, padding=12), nn.BatchNorm1d(16), nn.ELU(), nn.AvgPool1d(25)
        self.body = nn.Sequential(*layers, nn.Dropout1d(0.25), nn.Flatten())
        self.out = nn.Linear(16 * (n_times // 25), n_outputs)

    def forward(self, x: Tensor) -> Tensor:
        self.out.weight.data = self.out.weight.data.renorm(2, 0, 0.25)
        return self.out(self.body(x))


def careful_epochs(stage: Stage, data: Data, device: str, dtype: ComputeDtype) -> Iterator[None]:
    model = stage.build(data.shape, seed=0).get_submodule("module").to(device)
    optimizer = torch.optim.Adam(model.parameters(), stage.lr, fused=True)
    assert data.validation
    x, y, validation, labels, test = (
        torch.as_tensor(array, device=device) for array in (data.x, data.y, *data.validation, data.test)
    )
    autocast, best_accuracy, best = torch.autocast(device, torch.bfloat16, dtype == "bfloat16"), -1.0, {}
    while True:
        model.train()
        for rows in torch.randperm(len(x), device=device).split(BATCH):
            with autocast:
                loss = F.cross_entropy(model(x[rows]), y[rows])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        model.eval()
        with torch.no_grad(), autocast:
            model(test).argmax(1)
            accuracy = (model(validation).argmax(1) == labels).float().mean().item()
        if accuracy > best_accuracy:
            best_accuracy = accuracy
            best.update(deepcopy(model.state_dict()))
        yield


def compare(module: type[nn.Module], sample: tuple[int, int], device: str, epochs: int) -> dict[str, float]:
    """Returns the median milliseconds of an epoch, for each loop and precision."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((5 * BATCH, *sample), np.float32), rng.integers(CLASSES, size=5 * BATCH)
    n, shape = 3 * BATCH, Shape(sample, CLASSES)
    data = Data(shape, x[:n], y[:n], (n,), None, (x[n:-BATCH], y[n:-BATCH]), x[-BATCH:], keep_best=True)
    (stage,) = find_method(name_definition(module))().stages(Context(has_source=False, has_domains=False))
    assert probe(stage, shape, predicts=True).plain_because
    loops: dict[str, Iterator] = {}
    dtypes: list[ComputeDtype] = ["float32", "bfloat16"] if has_bfloat16(device) else ["float32"]
    for dtype in dtypes:
        loops[f"careful {dtype}"] = careful_epochs(stage, data, device, dtype)
        loops[f"engine {dtype}"] = Trainer([Member(stage, data)], 0, Options(device, dtype, plain=True)).run()
    times: dict[str, list[float]] = {name: [] for name in loops}
    for _ in range(1 + epochs):
        for name, loop in loops.items():
            start = time.perf_counter()
            next(loop)  # both loops end an epoch by reading a score, which waits for a GPU
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(found[1:]) for name, found in times.items()}


def main() -> None:
    modules = {module.__name__: module for module in (Lstm, Transformer, MaxNorm)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=9, help="at most 99")
    parser.add_argument("--models", nargs="+", choices=modules, default=list(modules))
    arguments = parser.parse_args()
    with numerical_settings(threads=1):
        for name in arguments.models:
            for sample in SIZES:
                times = compare(modules[name], sample, arguments.device, arguments.epochs)
                careful = min(value for key, value in times.items() if key.startswith("careful"))
                default = times.get("engine bfloat16", times["engine float32"])
                listed = ", ".join(f"{key} {value:.1f} ms" for key, value in times.items())
                print(f"{name} {sample}: {listed}. By default {careful / default:.2f}x the faster careful loop")


if __name__ == "__main__":
    main()

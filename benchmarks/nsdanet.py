"""Times an epoch of NSDANet at the size of BCI IV 2a, in the engine and in a plain PyTorch loop. The data is noise.

python -m benchmarks.nsdanet [--device cuda] [--threads N] [--pack N] [--compiled]

An epoch trains on 288 clips and then predicts 288. Set-up, compiling and warm-up are not timed.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.literal_nsdanet import Literal, with_recombined
from cate_sweep.engine.layers import has_bfloat16
from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.training import Trainer
from cate_sweep.methods.method import Context
from cate_sweep.methods.nsdanet import Nsdanet

SHAPE, CLIPS = Shape((22, 1000), n_classes=4), 288
MODELS = {"NSDANet": Nsdanet(), "EEG-TransNet": Nsdanet(attention="plain", adaptation=False)}


def plain_epochs(method: Nsdanet, data: Data, device: str) -> Iterator[None]:
    """The first is one batch long, as a warm-up."""
    model = Literal(*SHAPE.sample, SHAPE.n_classes, method.attention == "nonstationary", method.dropout).to(device)
    optimiser = torch.optim.Adam(model.parameters(), method.lr)
    x, y, test = (torch.as_tensor(array, device=device) for array in (data.x, data.y, data.test))
    step = 0
    while True:
        count = CLIPS if step else method.batch_size
        order, test_order = (torch.randperm(count, device=device).split(method.batch_size) for _ in range(2))
        model.train()
        for rows, test_rows in zip(order, test_order, strict=True):
            clips, labels = with_recombined(x[rows], y[rows], SHAPE.n_classes)
            if method.adaptation:
                loss = model.adapting_loss(clips, labels, test[test_rows], step)
            else:
                loss = F.cross_entropy(model(clips), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            step += 1
        model.eval()
        with torch.no_grad():
            torch.cat([model(batch).argmax(1) for batch in test[:count].split(method.batch_size)])
        yield


def engine_epochs(method: Nsdanet, data: Data, options: Options, size: int) -> Iterator[float]:
    (stage,) = method.stages(Context(has_source=False, has_domains=False))
    members = [Member(replace(stage, lr=stage.lr * (1 + place)), data) for place in range(size)]
    return Trainer(members, 0, options).run()


def seconds(epochs: Iterator, clock: Callable[[], float], patience: float = 10) -> float:
    """The median epoch, of those after the first that start within `patience` seconds."""
    next(epochs)
    times = [clock()]
    while times[-1] - times[0] < patience and len(times) <= 100:
        next(epochs)
        times.append(clock())
    return statistics.median(np.diff(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--threads", type=int, default=1, help="for both; a sweep gives each pack one")
    parser.add_argument("--pack", type=int, help="models that the engine trains together: 9 on a GPU, or else 1")
    parser.add_argument("--compiled", action="store_true", help="adds the compiled engine, and minutes of compiling")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, for a busy machine")
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    torch.manual_seed(0)
    on_gpu = given.device == "cuda"
    size = given.pack or (9 if on_gpu else 1)

    def clock() -> float:
        if on_gpu:
            torch.cuda.synchronize()
        return time.process_time() if given.cpu_time else time.perf_counter()

    x, test = np.random.default_rng(0).standard_normal((2, CLIPS, *SHAPE.sample), np.float32)
    data = Data(SHAPE, x, np.arange(CLIPS) % SHAPE.n_classes, (CLIPS,), other=test, test=test)
    eager = Options(given.device, stacked=on_gpu and size > 1, recorded=on_gpu)
    engines = {"float32": eager}
    if has_bfloat16(given.device):
        engines["bfloat16"] = eager = replace(eager, compute_dtype="bfloat16")
    if given.compiled:
        engines[f"{eager.compute_dtype}, compiled"] = replace(eager, compiled=True)

    name = torch.cuda.get_device_name() if on_gpu else torch.cpu.get_capabilities()["cpu_name"]
    print(f"{name}; threads: {given.threads}; pack of {size}; {'CPU' if given.cpu_time else 'wall'} time\n")
    print("| Model | Trained by | Seconds an epoch and model | Speed-up |\n|---|---|--:|--:|")
    for model, method in MODELS.items():
        plain = seconds(plain_epochs(method, data, given.device), clock)
        print(f"| {model} | plain loop, float32 | {plain:.3g} | 1.0x |", flush=True)
        for engine, options in engines.items():
            ours = seconds(engine_epochs(method, data, options, size), clock) / size
            print(f"| {model} | engine, {engine} | {ours:.3g} | {plain / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()

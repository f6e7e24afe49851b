"""Times an epoch of the MLP rows of `generalization.yaml`, on random numbers: the engine, a plain loop, and TorchEEG.

pip install --no-deps --target /tmp/torcheeg torcheeg==1.1.3 pytorch-lightning==2.6.6 torchmetrics==1.9.0 \
    lightning-utilities==0.15.3 tqdm
PYTHONPATH=/tmp/torcheeg python -m benchmarks.generalization

Each contender has one thread, since a sweep runs a pack on each core, or else the GPU. A first epoch is not counted.
The engine runs as a sweep of this size runs it: compiled on a CPU, and with folds stacked on a GPU.
Compiling is not counted either. It needs g++, and lengthens the first run by some minutes.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import pairwise, product

import torch

from benchmarks.generalization_rivals import CLASSES, SUBJECTS, TORCHEEG, Case, plain_loop, torcheeg_trainer
from cate_sweep.engine.layers import has_bfloat16
from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.training import Trainer
from cate_sweep.methods import find_method
from cate_sweep.methods.method import Context

METHODS, BACKBONES = ["erm", "dann", "rsc", "mixup", "mmd", "coral", "group_dro"], ["mlp2", "mlp3", "mlp4"]
# A sample's shape, samples a subject (a tenth of SEED's windows; all its clips), epochs, and folds in a GPU's pack.
SIZES = {"window": ((62, 5), 1024, 4, 15), "clip": ((62, 250, 5), 45, 3, 5)}


def engine(options: Options, folds: int, case: Case, end_epoch: Callable[[], None]) -> None:
    """Unlike its rivals, it also predicts the test subject after each epoch."""
    method = find_method(case.method)(backbone=case.backbone, epochs=case.epochs)
    (stage,) = method.stages(Context(has_source=False, has_domains=True))
    shape, domains = Shape(tuple(case.test.shape[1:]), CLASSES, SUBJECTS), (len(case.test),) * SUBJECTS

    def fold() -> Member:
        x, y, *validation, test = (tensor.numpy().copy() for tensor in (*case.train, *case.validation, case.test))
        return Member(stage, Data(shape, x, y, domains, validation=tuple(validation), test=test, keep_best=True))

    for _ in Trainer([fold() for _ in range(folds)], 0, options).run():
        end_epoch()


def epoch_seconds(contender: Callable, case: Case, clock: Callable[[], float]) -> float:
    ends = []

    def end_epoch() -> None:
        if case.device == "cuda":
            torch.cuda.synchronize()
        ends.append(clock())

    contender(case, end_epoch)
    assert len(ends) == case.epochs, f"{case.method} stopped early"
    return statistics.median(end - start for start, end in pairwise(ends))


def subjects(count: int, sample: tuple[int, ...], size: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.randn(count * size, *sample), torch.randint(CLASSES, [count * size])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--all", action="store_true", help="time every method on mlp3 and mlp4, not only erm")
    parser.add_argument("--float32", action="store_true", help="keep the engine from multiplying in bfloat16")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, for a machine that is busy")
    given = parser.parse_args()
    if not find_spec("torcheeg"):
        parser.error("TorchEEG is missing. --help says how to install it.")

    warnings.simplefilter("ignore")  # Lightning's advice on loaders
    torch.set_num_threads(1)
    torch.manual_seed(0)
    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    dtype = "bfloat16" if has_bfloat16(device) and not given.float32 else "float32"
    options = Options(device, dtype, stacked=on_gpu, compiled=not on_gpu, recorded=on_gpu)
    timed = partial(epoch_seconds, clock=time.process_time if given.cpu_time else time.perf_counter)
    name = torch.cuda.get_device_name() if on_gpu else f"one core of {torch.cpu.get_capabilities()['cpu_name']}"
    rows = [row for row in product(given.methods, BACKBONES) if given.all or "erm" in row or "mlp2" in row]

    print(f"Milliseconds for an epoch of one fold on {name}. The engine uses {dtype}, and its rivals float32.\n")
    print("| Sample | Method | Backbone | Engine | Plain loop | TorchEEG | Against the faster |")
    print("|---|---|---|--:|--:|--:|--:|")
    for kind in given.samples:
        sample, size, epochs, folds = SIZES[kind]
        folds = folds if on_gpu else 1
        data = subjects(SUBJECTS, sample, size), subjects(3, sample, size), subjects(1, sample, size)[0]
        for method, backbone in rows:
            case = Case(method, backbone, epochs, device, *data)
            ours = timed(partial(engine, options, folds), case) / folds
            rivals = [timed(plain_loop, case), *([timed(torcheeg_trainer, case)] if method in TORCHEEG else [])]
            cells = [*(f"{1000 * seconds:,.1f}" for seconds in (ours, *rivals)), "-"][:3]
            print("|", " | ".join([kind, method, backbone, *cells, f"{min(rivals) / ours:.1f}x"]), "|", flush=True)


if __name__ == "__main__":
    main()

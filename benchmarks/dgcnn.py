"""Times an epoch of DGCNN on random numbers: the engine against TorchEEG's model, in its trainer and in a plain loop.

PYTHONPATH=/tmp/torcheeg python -m benchmarks.dgcnn

`python -m benchmarks.generalization --help` says how to install TorchEEG. Each contender has one thread, and float32.
The engine trains a compiled pack, as it does in a sweep over subjects. Neither compiling nor a first epoch is counted.
TorchEEG's model has no dropout and no penalty, so the engine is timed both without and with them.
"""

import argparse
import logging
import runpy
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, SequentialSampler, TensorDataset

from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.training import Trainer
from cate_sweep.methods.dgcnn import Dgcnn
from cate_sweep.methods.method import Context

SHAPE, BATCH, EPOCHS, PACK = Shape((62, 5), 3), 32, 5, 4
N_TRAIN, N_TEST = 2010, 1384  # the windows in SEED's first nine clips, and in its last six
RATES = {"lr": 1.5e-3, "weight_decay": 1e-4}
SIZES = {"TorchEEG's": (32, 64), "LibEER's": (64, 256)}  # d_electrode and d_hidden

Samples = tuple[torch.Tensor, torch.Tensor]
EndEpoch = Callable[[int], None]  # it is given the number of epochs done


def engine(method: Dgcnn, train: Samples, test: Samples, end_epoch: EndEpoch) -> None:
    """Trains a pack whose members each have their own copy of the data, and predicts the test set after each epoch."""
    (stage,) = method.stages(Context(has_source=False, has_domains=False))

    def member() -> Member:
        x, y, test_x = (tensor.numpy().copy() for tensor in (*train, test[0]))
        return Member(stage, Data(SHAPE, x, y, (N_TRAIN,), test=test_x))

    trainer = Trainer([member() for _ in range(PACK)], 0, Options("cpu", "float32", compiled=True))
    for pauses, share_done in enumerate(trainer.run(), 1):  # a pack may pause only every few epochs
        end_epoch(done := round(share_done * stage.epochs))
        if pauses > 1 and done >= EPOCHS:
            return


def torcheeg_model(d_electrode: int, d_hidden: int) -> nn.Module:
    """Runs only the model's own file, since importing `torcheeg.models` needs the libraries of all the others."""
    package = find_spec("torcheeg")
    assert package and package.origin
    source = runpy.run_path(str(Path(package.origin).parent / "models/gnn/dgcnn.py"))
    model = source["DGCNN"](hid_channels=d_electrode, num_classes=SHAPE.n_classes)
    model.fc1 = source["Linear"](SHAPE.sample[0] * d_electrode, d_hidden)  # its constructor fixes this width at 64
    model.fc2 = source["Linear"](d_hidden, SHAPE.n_classes)
    return model


def plain_loop(model: nn.Module, train: Samples, test: Samples, end_epoch: EndEpoch) -> None:
    """Trains without a loader and with fused Adam, and predicts the test set after each epoch."""
    optimizer, (x, y) = torch.optim.Adam(model.parameters(), fused=True, **RATES), train
    for epoch in range(1, EPOCHS + 1):
        model.train()
        for rows in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            F.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            for samples in test[0].split(512):
                model.eval()(samples).argmax(1)
        end_epoch(epoch)


def torcheeg_trainer(model: nn.Module, train: Samples, test: Samples, end_epoch: EndEpoch) -> None:
    """Trains with logs and checkpoints off, and with loaders that fetch a whole batch at once."""
    from pytorch_lightning.callbacks import LambdaCallback
    from torcheeg.trainers import ClassifierTrainer

    for name in "torcheeg", "pytorch_lightning":
        logging.getLogger(name).setLevel(logging.ERROR)

    def loader(samples: Samples, order: Callable, size: int) -> DataLoader:
        batches = BatchSampler(order(samples[0]), size, drop_last=False)
        return DataLoader(TensorDataset(*samples), batch_size=None, sampler=batches)

    trainer = ClassifierTrainer(model, SHAPE.n_classes, accelerator="cpu", **RATES)
    trainer.verbose = False
    trainer.fit(
        loader(train, RandomSampler, BATCH),
        loader(test, SequentialSampler, 512),
        max_epochs=EPOCHS,
        callbacks=[LambdaCallback(on_train_epoch_end=lambda fitting, _: end_epoch(fitting.current_epoch + 1))],
        num_sanity_val_steps=0,
        **dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False),
    )


def epoch_seconds(contender: Callable, subject: object, data: list[Samples], clock: Callable[[], float]) -> float:
    """Returns the median time of an epoch, without the first."""
    ends: dict[int, float] = {}
    contender(subject, *data, lambda done: ends.update({done: clock()}))
    assert max(ends) >= EPOCHS
    return statistics.median((ends[last] - ends[first]) / (last - first) for first, last in pairwise(ends))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, for a machine that is busy")
    given = parser.parse_args()
    if not find_spec("torcheeg"):
        parser.error("TorchEEG is missing. --help says how to install it.")

    warnings.simplefilter("ignore")  # Lightning's advice on loaders
    torch.set_num_threads(1)
    torch.manual_seed(0)
    data = [(torch.randn(size, *SHAPE.sample), torch.randint(SHAPE.n_classes, [size])) for size in (N_TRAIN, N_TEST)]
    timed = partial(epoch_seconds, data=data, clock=time.process_time if given.cpu_time else time.perf_counter)

    print(f"Milliseconds for an epoch of one model on one core of {torch.cpu.get_capabilities()['cpu_name']}.\n")
    print("| Sizes | TorchEEG | Its model in a plain loop | Engine | With dropout and the penalty |")
    print("|---|--:|--:|--:|--:|")
    for name, (d_electrode, d_hidden) in SIZES.items():
        rival, plain = (timed(each, torcheeg_model(d_electrode, d_hidden)) for each in (torcheeg_trainer, plain_loop))
        full = Dgcnn(d_electrode=d_electrode, d_hidden=d_hidden, batch_size=BATCH)
        bare = full.model_copy(update={"dropout": 0.0, "norm_weight": 0.0})
        ours = [timed(engine, method) / PACK for method in (bare, full)]
        cells = [f"{1000 * seconds:,.0f} ({rival / seconds:.1f}x)" for seconds in (plain, *ours)]
        print("|", " | ".join([name, f"{1000 * rival:,.0f}", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()

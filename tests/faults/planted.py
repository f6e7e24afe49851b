"""A method with two stages that fails on workers as the files in the folder $PLANTED say."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import torch
from torch import nn

from cate_sweep import Method, Model, Stage


def planted(name):
    """The file of that name, if this is a worker: Tune trains in a thread."""
    path = Path(os.environ["PLANTED"], name)
    return path if threading.current_thread() is not threading.main_thread() and path.exists() else None


class Encoder(Model):
    def __init__(self, shape):
        super().__init__()
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(12, 12), nn.Dropout(0.1), nn.Tanh())

    def loss(self, batch):
        if steps := planted("steps"):
            with steps.open("a") as file:
                file.write(".")
            if steps.stat().st_size % 10 == 0 and planted("preempt"):
                os.kill(os.getpid(), signal.SIGKILL)
        return (self.body(batch.x + 0.1 * torch.randn_like(batch.x)) - batch.x.flatten(1)).square().mean()


class Classifier(Model):
    def __init__(self, shape):
        super().__init__()
        self.body, self.head = Encoder(shape).body, nn.Linear(12, shape.n_classes)

    def features(self, x):
        return self.body(x) * self.knob("gain")

    def inherit(self, weights):
        """Runs once for each member of a pack, before it trains."""
        super().inherit(weights)
        gain = int(self.knob("gain"))
        if log := planted("trained"):
            with log.open("a") as file:
                file.write(f"{os.getpid()} {os.getppid()} {torch.get_num_threads()}\n")
        if planted("slow"):
            time.sleep(0.1)
        while planted(f"hang-{gain}"):
            time.sleep(0.1)
        if planted(f"raise-{gain}"):
            raise torch.OutOfMemoryError("planted: out of memory")
        if once := planted(f"exit-{gain}"):
            once.unlink()
            sys.exit(0)
        if planted(f"kill-{gain}"):
            os.kill(os.getpid(), signal.SIGKILL)


class Planted(Method):
    gain: int = 1
    pretrain_epochs: int = 3
    epochs: int = 3

    def stages(self, context):
        return [
            Stage("pretrain", Encoder, self.pretrain_epochs, 256, data="source", labelled=False, lr=0.01),
            Stage("train", Classifier, self.epochs, 16, lr=0.01, knobs={"gain": self.gain}),
        ]

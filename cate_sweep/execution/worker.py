"""Training one job, in whichever process an executor has chosen."""

import gc
import time
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import torch

from cate_sweep.engine.generators import preserved_generators
from cate_sweep.engine.pack import Arrays
from cate_sweep.engine.training import Trainer
from cate_sweep.estimators import is_estimator
from cate_sweep.execution.gpus import require_usable_gpus
from cate_sweep.execution.job import Job, members_of, result_of
from cate_sweep.execution.messages import Completed, Failed, Message, Notice, Progress
from cate_sweep.notices import relayed_warnings

if TYPE_CHECKING:
    from cate_sweep.estimators.fitting import Fitter

_PROGRESS_SECONDS = 3


def work(job: Job) -> Iterator[Message]:
    """Trains a job and yields its messages. An error becomes the message `Failed`, so the worker outlives it."""
    error = None
    try:
        yield from train(job)
    except BdbQuit:  # the user has left the debugger
        raise KeyboardInterrupt from None
    except Exception, SystemExit:
        error = traceback.format_exc()
    if error:
        yield Failed(error)  # outside of the handler, whose traceback holds the pack's tensors
    if job.options.device == "cuda" and torch.cuda.is_initialized():
        gc.collect()  # in case the user's model has reference cycles
        torch.cuda.synchronize()  # raises if the GPU itself has failed, which ends a worker that would fail every pack
        torch.cuda.empty_cache()


def train(job: Job) -> Iterator[Message]:
    """Trains a job, and yields its progress, its notices and in the end its results. Errors are raised."""
    if job.options.device == "cuda":
        require_usable_gpus()
    warned: list[str] = []
    with numerical_settings(job.threads), preserved_generators(job.options.device), relayed_warnings(warned.append):
        trainer = _trainer(job)
        reported = saved = time.monotonic()
        for share in trainer.run():
            while trainer.notices or warned:
                yield Notice((trainer.notices or warned).pop(0))
            now = time.monotonic()
            if share < 1 and now - saved >= job.checkpoint_seconds:
                yield Progress(share, _histories(trainer), trainer.checkpoints())
                reported = saved = time.monotonic()
            elif share < 1 and now - reported >= _PROGRESS_SECONDS:
                yield Progress(share, _histories(trainer))
                reported = now
        outcomes = trainer.outcomes()
    yield from map(Notice, [*trainer.notices, *warned])
    yield Completed([result_of(job, *pair) for pair in zip(job.stage_runs, outcomes, strict=True)])


def _histories(trainer: Trainer | Fitter) -> list[Arrays]:
    """Returns each network's metrics in the epochs that it has finished with a finite loss."""
    histories = trainer.histories() if isinstance(trainer, Trainer) else []
    return [{name: values[np.isfinite(each["loss"])] for name, values in each.items()} for each in histories]


def _trainer(job: Job) -> Trainer | Fitter:
    first = job.stage_runs[0]
    if not is_estimator(first.stage):
        return Trainer(members_of(job), first.seed, job.options)
    from cate_sweep.estimators.fitting import Fitter  # which imports scikit-learn

    return Fitter(members_of(job), first.seed)


@contextmanager
def numerical_settings(threads: int) -> Iterator[None]:
    """Sets PyTorch up for training. The settings are undone afterwards, since this may be the user's own process."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's variances decay into denormal numbers, on which some CPUs are slow
    try:
        # Disable TF32, which keeps only ten bits, and the convolution algorithms that differ from run to run.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)

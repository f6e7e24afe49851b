"""A worker's part: make a pack's data, train it, and score it."""

import json
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import torch

from cate_sweep.engine.pack import Arrays, Data, Member, Options, Outcome
from cate_sweep.engine.training import Trainer
from cate_sweep.execution.metrics import scores
from cate_sweep.planning.trials import StageRun

_LIBRARIES = "cate-sweep", "torch", "ray", "numpy", "scipy", "pywavelets", "mne", "pyarrow"
_PROGRESS_SECONDS = 3


@dataclass(frozen=True)
class Job:
    stage_runs: list[StageRun]
    options: Options
    threads: int
    checkpoint_seconds: float = float("inf")
    keep_weights: bool = True
    embedded: frozenset[str] = frozenset()  # the trainings whose embeddings are wanted
    inherited: dict[str, Arrays] = field(default_factory=dict)  # by the parent's id
    checkpoints: dict[str, Arrays] = field(default_factory=dict)


class Progress(NamedTuple):
    share: float
    checkpoints: list[Arrays] | None


class Finished(NamedTuple):
    history: Arrays
    weights: Arrays | None
    columns: dict[str, Any]  # of its trials' rows
    probabilities: np.ndarray | None = None  # None unless it is a last stage that stayed finite
    embeddings: np.ndarray | None = None


def work(job: Job) -> Iterator[Progress | list[Finished]]:
    """Yields progress now and then, and last each training's result."""
    with _arithmetic(job.threads):
        yield from _work(job)


@contextmanager
def _arithmetic(threads: int) -> Iterator[None]:
    """Undone afterwards, since `export` trains in its caller's process."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's variances decay into them, and some CPUs are slow on them
    try:
        # Or float32 convolutions on a GPU would keep ten bits, and differ from run to run.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def _work(job: Job) -> Iterator[Progress | list[Finished]]:
    trainer = Trainer(_members(job), job.stage_runs[0].seed, job.options)
    reported = saved = time.monotonic()
    for share in trainer.run():
        now = time.monotonic()
        if share < 1 and now - saved >= job.checkpoint_seconds:
            yield Progress(share, trainer.checkpoints())
            reported = saved = time.monotonic()
        elif share < 1 and now - reported >= _PROGRESS_SECONDS:
            yield Progress(share, None)
            reported = now
    yield [_finish(job, *pair) for pair in zip(job.stage_runs, trainer.outcomes(), strict=True)]


def result_of(job: Job) -> list[Finished]:
    return [each for news in work(job) if isinstance(news, list) for each in news]


def _members(job: Job) -> list[Member]:
    samples = cache(lambda part: part.samples())  # members share the arrays of a split or a source
    return [
        Member(
            stage_run.stage,
            _data(stage_run, samples),
            job.inherited[stage_run.parent.id] if stage_run.parent else None,
            job.checkpoints.get(stage_run.id),
            embed=stage_run.id in job.embedded,
        )
        for stage_run in job.stage_runs
    ]


def _data(stage_run: StageRun, samples: Callable[[Any], Any]) -> Data:
    stage, split = stage_run.stage, stage_run.split
    x = samples(split.source) if stage.data == "source" else samples(split)[0]
    y = split.labels(split.train) if stage_run.labelled else np.zeros(len(x), np.int16)
    other = stage.companion and (samples(split.source) if stage.companion == "source" else samples(split)[2])
    if not stage_run.is_last:
        return Data(stage_run.shape, x, y, stage_run.domains, other)
    _, validation, test = samples(split)
    labelled = (validation, split.labels(split.validation)) if len(validation) else None
    return Data(stage_run.shape, x, y, stage_run.domains, other, labelled, test, split.keep_best)


def _finish(job: Job, stage_run: StageRun, outcome: Outcome) -> Finished:
    weights = outcome.weights if job.keep_weights else None
    columns = _provenance(job.options.device) | {
        "compiled": outcome.compiled,
        "stack_size": min(len(job.stage_runs), job.options.width) if job.options.stacked else None,
    }
    probabilities = outcome.probabilities
    if probabilities is None or not (np.isfinite(probabilities).all() and np.isfinite(outcome.history["loss"]).all()):
        return Finished(outcome.history, weights, columns)
    probabilities = probabilities.astype(np.float32)
    y = stage_run.split.labels(stage_run.split.test)
    columns |= scores(y, probabilities) | {"reported_epoch": outcome.epoch}
    by_epoch = np.mean(outcome.predictions == y, axis=1)
    by_epoch[outcome.epoch - 1] = columns["accuracy"]  # which was taken at full precision
    columns["accuracy_best_test_epoch"] = float(by_epoch.max())
    if "validation_accuracy" in outcome.history:
        columns["validation_accuracy"] = float(outcome.history["validation_accuracy"][outcome.epoch - 1])
    embeddings = outcome.embeddings if stage_run.id in job.embedded else None
    return Finished(outcome.history, weights, columns, probabilities, embeddings)


@cache
def _provenance(device: str) -> dict[str, Any]:
    name = torch.cuda.get_device_name() if device == "cuda" else torch.cpu.get_capabilities()["cpu_name"]
    versions = {"python": platform.python_version()} | {library: version(library) for library in _LIBRARIES}
    return {"device": f"{device} ({name})", "versions": json.dumps(versions)}

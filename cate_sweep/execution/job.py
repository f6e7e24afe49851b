"""A job is all that a worker needs to train one pack. This module makes the engine's inputs and scores its outputs."""

import json
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import torch

from cate_sweep.engine.pack import Arrays, Data, Member, Options, Outcome
from cate_sweep.metrics import score, scores
from cate_sweep.planning.trials import StageRun
from cate_sweep.preprocessing.samples import starts

_LIBRARIES = "cate-sweep", "torch", "ray", "numpy", "scipy", "pywavelets", "mne", "pyarrow", "scikit-learn", "pyriemann"


@dataclass(frozen=True)
class Job:
    """A pack's stage runs, with the weights and checkpoints that they start from."""

    stage_runs: list[StageRun]
    options: Options
    threads: int
    checkpoint_seconds: float = float("inf")
    keep_weights: bool = True
    embedded: frozenset[str] = frozenset()  # the ids of the stage runs whose embeddings are wanted
    inherited: dict[str, Arrays] = field(default_factory=dict)  # by the parent's id
    checkpoints: dict[str, Arrays] = field(default_factory=dict)


class Finished(NamedTuple):
    """The result of one stage run, as it travels back to the driver."""

    history: Arrays
    weights: Arrays | None
    columns: dict[str, Any]  # The values that it adds to its trials' rows.
    probabilities: np.ndarray | None = None  # None unless it is a last stage that stayed finite
    embeddings: np.ndarray | None = None
    by_subject: Sequence[dict[str, Any]] = ()  # the scores of each subject, where the model is tested on several
    adapts_to_test: bool = False  # whether an estimator's prediction for a test sample depended on the others
    error: str | None = None  # the traceback of an estimator whose fit raised


def members_of(job: Job) -> list[Member]:
    """Returns what the engine trains for each of the job's stage runs."""
    samples = cache(lambda part: part.samples())  # members share the arrays of a split or a source
    return [
        Member(
            stage_run.stage,
            _data(stage_run, samples),
            job.inherited[stage_run.parent.id] if stage_run.parent else None,
            job.checkpoints.get(stage_run.id),
            embed=stage_run.id in job.embedded,
            keep_weights=job.keep_weights,
        )
        for stage_run in job.stage_runs
    ]


def _data(stage_run: StageRun, samples: Callable[[Any], Any]) -> Data:
    """Returns the samples and labels that a stage may see. Only a last stage gets validation and test samples."""
    stage, split = stage_run.stage, stage_run.split
    shape, domains, source = stage_run.shape, stage_run.domains, stage_run.source
    y, validation_y = split.training_labels(stage_run.seed)
    if source and stage.data == "source":
        x, y = samples(source), source.training_labels(stage_run.seed)
    else:
        x, y = samples(split)[0], y if stage_run.labelled else np.zeros_like(y)
    other = stage.companion and (samples(source) if stage.companion == "source" else samples(split)[2])
    if not stage_run.is_last:
        return Data(shape, x, y, domains, other)
    _, validation, test = samples(split)
    labelled = (validation, validation_y) if len(validation) else None
    select_by = None if split.select_by == "accuracy" else partial(score, split.select_by)
    return Data(shape, x, y, domains, other, labelled, test, split.keep_best, select_by)


def result_of(job: Job, stage_run: StageRun, outcome: Outcome) -> Finished:
    """Scores an outcome. This is the only place at which test labels meet predictions."""
    if outcome.error:
        return Finished({}, None, {}, error=outcome.error)
    columns = _provenance(job.options.device) | {
        "compiled": outcome.compiled,
        "stack_size": outcome.stack_size,
    }
    probabilities = outcome.probabilities
    if probabilities is None or not (np.isfinite(probabilities).all() and np.isfinite(outcome.history["loss"]).all()):
        return Finished(outcome.history, outcome.weights, columns)
    probabilities = probabilities.astype(np.float32)
    split = stage_run.split
    y, ends = split.labels(split.test), np.cumsum(split.test_part.sample_counts(split.view))
    by_subject = [_test_scores(y, probabilities, outcome, rows) for rows in np.split(np.arange(len(y)), ends[:-1])]
    columns["reported_epoch"] = outcome.epoch
    if len(by_subject) == 1:
        columns |= by_subject.pop()
    for name in {"validation_accuracy", "validation_score"} & outcome.history.keys():
        columns[name] = float(outcome.history[name][outcome.epoch - 1])
    if outcome.validation_probabilities is not None:
        columns["validation_score_by_clip"] = _score_by_clip(stage_run, outcome.validation_probabilities)
    embeddings = outcome.embeddings if stage_run.id in job.embedded else None
    return Finished(
        outcome.history, outcome.weights, columns, probabilities, embeddings, by_subject, outcome.adapts_to_test
    )


def _score_by_clip(stage_run: StageRun, probabilities: np.ndarray) -> float:
    """Returns the validation score with one prediction for each clip: the mean of its windows' probabilities."""
    split, corpus = stage_run.split, stage_run.split.view.corpus
    firsts = starts(split.view.first_rows(split.validation), corpus.subject, corpus.session, corpus.clip)
    means = np.add.reduceat(probabilities, firsts) / np.diff(firsts, append=len(probabilities))[:, None]
    return score(split.select_by, split.training_labels(stage_run.seed)[1][firsts], means)


def _test_scores(y: np.ndarray, probabilities: np.ndarray, outcome: Outcome, rows: np.ndarray) -> dict[str, Any]:
    """Returns the metrics of some of the test samples, and the accuracy that their best epoch would have given."""
    assert outcome.predictions is not None
    found = scores(y[rows], probabilities[rows])
    by_epoch = np.mean(outcome.predictions[:, rows] == y[rows], axis=1)
    by_epoch[outcome.epoch - 1] = found["accuracy"]  # the reported epoch was also evaluated at full precision
    return found | {"accuracy_best_test_epoch": float(by_epoch.max())}


@cache
def _provenance(device: str) -> dict[str, Any]:
    """Returns the columns that say on what hardware, and with which libraries, this process trains."""
    name = torch.cuda.get_device_name() if device == "cuda" else torch.cpu.get_capabilities()["cpu_name"]
    versions = {"python": platform.python_version()} | {library: version(library) for library in _LIBRARIES}
    return {"device": f"{device} ({name})", "versions": json.dumps(versions)}

"""Turns finished trials into rows of the store's tables."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from cate_sweep.engine.pack import Arrays, embedded_rows
from cate_sweep.execution.job import Finished
from cate_sweep.hashing import digest
from cate_sweep.methods.registry import user_code_hash, user_files
from cate_sweep.planning.adaptation import adapts_to_its_batch
from cate_sweep.planning.trials import Trial
from cate_sweep.protocols.split import Split
from cate_sweep.source_code import code_hash
from cate_sweep.store import notes
from cate_sweep.store.format import ADDED_COLUMNS, SCHEMAS, TRIAL_COLUMNS, Kind, table_of

log = logging.getLogger(__name__)

Columns = dict[str, Any]

_VALIDATION = "validation_accuracy", "validation_score"


@dataclass(frozen=True)
class Result:
    """A trial that has ended, with the history of each of its stages and the outcome of the last."""

    trial: Trial
    histories: Mapping[str, Arrays]  # by the stage's name, in the order of training
    last: Finished

    @cached_property
    def divergence(self) -> tuple[str, int] | None:
        """The stage and epoch in which a loss first was not finite, or None if the trial has scores.

        If only its predictions were not finite, that is its last epoch.
        """
        for stage, history in self.histories.items():
            if not (finite := np.isfinite(history["loss"])).all():
                return stage, int(finite.argmin()) + 1
        if self.last.probabilities is None:
            return self.trial.last.stage.name, len(self.last.history["loss"])
        return None

    @property
    def ok(self) -> bool:
        """Whether the trial has scores."""
        return self.divergence is None

    @cached_property
    def validation(self) -> Columns:
        """The validation scores of the reported epoch. Those of a calibrated model are from before its calibration."""
        base = self.trial.split.calibration and self.trial.last.parent
        if not base:
            return {name: self.last.columns.get(name) for name in _VALIDATION}
        history = self.histories[base.stage.name]
        epoch = history["validation_score"].argmax() if base.split.keep_best else -1
        return {name: float(history[name][epoch]) if name in history else None for name in _VALIDATION}

    @property
    def validation_score(self) -> float | None:
        """The score by which a search ranks the trial, or None if it diverged."""
        return self.validation["validation_score"] if self.ok else None

    @property
    def validation_score_by_clip(self) -> float | None:
        """The score by which a search over the length of windows or clips ranks the trial."""
        return self.last.columns.get("validation_score_by_clip") if self.ok else None


def tables(results: Sequence[Result], protocol: str) -> dict[Kind, pa.Table]:
    """Returns the rows of these trials, as one table for each kind of file that gets any."""
    ok = [result for result in results if result.ok]
    blocks: dict[Kind, list[Columns]] = {
        "trials": [{name: [value] for name, value in _trial(result, protocol).items()} for result in results],
        "epochs": [_epochs(result.trial, *stage) for result in results for stage in result.histories.items()],
        "predictions": [_predictions(result) for result in ok],
        "embeddings": [_embeddings(result) for result in ok if result.last.embeddings is not None],
    }
    schemas = SCHEMAS | {"trials": pa.unify_schemas([SCHEMAS["trials"], ADDED_COLUMNS])}
    return {kind: _table(schemas[kind], blocks[kind]) for kind in blocks if blocks[kind]}


def _trial(result: Result, protocol: str) -> Columns:
    """Returns a trial's row of `trials.parquet`."""
    trial, split = result.trial, result.trial.split
    corpora = [split.view.corpus, *([split.source.view.corpus] if split.source else [])]
    metrics = {
        name: float(np.mean(values))
        for history in result.histories.values()
        for name, values in history.items()
        if name not in (*SCHEMAS["epochs"].names, "validation_loss") and result.ok
    }
    diverged_stage, diverged_epoch = result.divergence or (None, None)
    provenance = ("device", "versions", "compiled", "stack_size")
    return {
        **{name: value for name, value in metrics.items() if name not in TRIAL_COLUMNS},
        **trial.config.columns,
        **(_scores(result) if result.ok else {name: result.last.columns[name] for name in provenance}),
        **_sizes(split),
        "trial_id": trial.id,
        **trial.coordinates,
        "source": trial.task.source,
        "target": trial.task.target,
        "protocol": protocol,
        "status": "ok" if result.ok else "diverged",
        "simulated": any(corpus.simulated for corpus in corpora),
        "target_access": _target_access(result),
        "classes": split.classes,
        "cut_in_recording": split.cut_in_recording,
        "n_channels": len(split.view.channels),
        "validation_metric": split.select_by if split.trained.validation_part else None,
        "majority_share": np.bincount(split.labels(split.test)).max() / split.sizes[2],
        "compute_dtype": trial.last.compute_dtype,
        "data_fingerprint": digest(split.fingerprint, split.source and split.source.fingerprint),
        "method_revision": _method_revision(trial),
        "diverged_stage": diverged_stage,
        "diverged_epoch": diverged_epoch,
        notes.COLUMN: _notes(trial, metrics) if result.ok else None,
    }


def _target_access(result: Result) -> str:
    """Returns what a trial saw of the tested subject, and warns of a model that turned out to adapt to the test set."""
    trial = result.trial
    if adapts := result.last.adapts_to_test or adapts_to_its_batch(trial.last):
        log.warning(
            "%s: its prediction for a test sample depends on the other test samples, or is not repeatable. "
            "So its rows have 'unlabelled-test' in target_access: it may have adapted to the test set.",
            trial.config.values["method"],
        )
    return trial.target_access(adapts)


def _scores(result: Result) -> Columns:
    """Returns a trial's scores. A fold's model has scores for each of its subjects, and the trial takes its own."""
    place, _ = result.trial.split.place_in_fold()
    return result.last.columns | (result.last.by_subject[place] if result.last.by_subject else {}) | result.validation


def _sizes(split: Split) -> Columns:
    """Returns the numbers of samples. A calibrated model was trained on the other subjects and on its own clips."""
    n_train, n_validation, n_test = split.sizes
    if split.calibration:
        n_others, n_validation, _ = split.calibration.base.sizes
        n_train += n_others
    return {"n_train": n_train, "n_validation": n_validation, "n_test": n_test}


def _method_revision(trial: Trial) -> str:
    """Returns the method's revision and a hash of its code. For a user's method, that names its copy in `code/`."""
    method = trial.config.method
    files = user_files(type(method))
    models = [each.stage.model for each in trial.last.chain if not each.split.calibration]
    version = files.version if files else digest([code_hash(model) for model in models], user_code_hash(type(method)))
    return f"{method.revision}+{version}"


def _notes(trial: Trial, metrics: Mapping[str, float]) -> str | None:
    """Returns the method's notes on a trial, encoded for the store. If `notes()` raises, it warns and returns None."""
    try:
        return notes.encode(trial.config.method.notes(metrics))
    except Exception as error:
        log.warning("%s: notes() failed, so some trials have scores but no notes: %r", trial.config.method_name, error)
        return None


def _epochs(trial: Trial, stage: str, history: Arrays) -> Columns:
    """Returns the columns of `epochs.parquet` for one stage of a trial, with a row for each epoch."""
    n = len(history["loss"])
    metrics = {name: values.astype(float).tolist() for name, values in history.items()}
    return metrics | {"trial_id": [trial.id] * n, "stage": [stage] * n, "epoch": range(1, n + 1)}


def _predictions(result: Result) -> Columns:
    """Returns the columns of `predictions.parquet` for a trial, with a row for each of its test samples."""
    split, probabilities = result.trial.split, result.last.probabilities
    assert probabilities is not None
    probabilities = probabilities[split.place_in_fold()[1]]
    corpus, rows = split.view.corpus, split.view.first_rows(split.test)
    return {
        "trial_id": [result.trial.id] * len(rows),
        **{name: getattr(corpus, name)[rows].tolist() for name in ("session", "clip", "window", "label")},
        "predicted": np.array(split.classes, object)[probabilities.argmax(1)],
        "probabilities": probabilities.tolist(),
    }


def _embeddings(result: Result) -> Columns:
    """Returns the columns of `embeddings.parquet` for those of a trial's test samples whose features were kept."""
    split, embeddings = result.trial.split, result.last.embeddings
    assert embeddings is not None
    places, (_, own) = embedded_rows(result.trial.last.split.sizes[2]), split.place_in_fold()
    is_own = (places >= own.start) & (places < own.stop)
    rows, embeddings = split.view.first_rows(split.test)[places[is_own] - own.start], embeddings[is_own]
    return {
        "trial_id": [result.trial.id] * len(rows),
        "label": split.view.corpus.label[rows].tolist(),
        "embedding": list(embeddings.astype(np.float32)),
    }


def _table(schema: pa.Schema, blocks: Sequence[Columns]) -> pa.Table:
    """Stacks blocks of rows into one table. A block may lack any column."""
    columns: dict[str, list] = {name: [] for names in (schema.names, *blocks) for name in names}
    for block in blocks:
        for name, column in columns.items():
            column.extend(block[name] if name in block else [None] * len(block["trial_id"]))
    return table_of(schema, columns)

"""Finished trials as the store's tables."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from cate_sweep.engine.pack import Arrays, embedded_rows
from cate_sweep.execution.job import Finished
from cate_sweep.hashing import digest
from cate_sweep.planning.trials import Trial
from cate_sweep.store.format import SCHEMAS, Kind

Columns = dict[str, Any]


@dataclass(frozen=True)
class Result:
    trial: Trial
    histories: Mapping[str, Arrays]  # by stage
    last: Finished

    @cached_property
    def ok(self) -> bool:
        finite = all(np.isfinite(history["loss"]).all() for history in self.histories.values())
        return finite and self.last.probabilities is not None

    @property
    def validation_score(self) -> float | None:
        """The score by which a search ranks the trial, or None if it diverged."""
        return self.last.columns.get("validation_accuracy") if self.ok else None


def tables(results: Sequence[Result], protocol: str) -> dict[Kind, pa.Table]:
    ok = [result for result in results if result.ok]
    blocks: dict[Kind, list[Columns]] = {
        "trials": [{name: [value] for name, value in _trial(result, protocol).items()} for result in results],
        "epochs": [_epochs(result.trial, *stage) for result in results for stage in result.histories.items()],
        "predictions": [_predictions(result) for result in ok],
        "embeddings": [_embeddings(result) for result in ok if result.last.embeddings is not None],
    }
    return {kind: _table(SCHEMAS[kind], blocks[kind]) for kind in blocks if blocks[kind]}


def _trial(result: Result, protocol: str) -> Columns:
    trial, split = result.trial, result.trial.split
    corpora = [split.view.corpus, *([split.source.view.corpus] if split.source else [])]
    figures = {
        name: float(np.mean(values))
        for history in result.histories.values()
        for name, values in history.items()
        if name not in SCHEMAS["epochs"].names and result.ok
    }
    parameters = {
        name: json.dumps(value) if isinstance(value, list | dict) else value
        for name, value in trial.config.values.items()
    }
    provenance = ("device", "versions", "compiled", "stack_size")
    return {
        **{name: value for name, value in figures.items() if name not in SCHEMAS["trials"].names},
        **parameters,
        **(result.last.columns if result.ok else {name: result.last.columns[name] for name in provenance}),
        **dict(zip(("n_train", "n_validation", "n_test"), split.sizes, strict=True)),
        "trial_id": trial.id,
        **trial.coordinates,
        "source": trial.task.source,
        "target": trial.task.target,
        "protocol": protocol,
        "status": "ok" if result.ok else "diverged",
        "simulated": any(corpus.simulated for corpus in corpora),
        "target_access": trial.target_access,
        "classes": split.classes,
        "cut_in_recording": split.cut_in_recording,
        "majority_share": np.bincount(split.labels(split.test)).max() / split.sizes[2],
        "compute_dtype": trial.last.compute_dtype,
        "data_fingerprint": digest(split.fingerprint, split.source and split.source.fingerprint),
        "method_revision": trial.config.method.revision,
    }


def _epochs(trial: Trial, stage: str, history: Arrays) -> Columns:
    n = len(history["loss"])
    figures = {name: values.astype(float).tolist() for name, values in history.items()}
    return figures | {"trial_id": [trial.id] * n, "stage": [stage] * n, "epoch": range(1, n + 1)}


def _predictions(result: Result) -> Columns:
    split, probabilities = result.trial.split, result.last.probabilities
    assert probabilities is not None
    corpus, rows = split.view.corpus, split.view.first_rows(split.test)
    return {
        "trial_id": [result.trial.id] * len(rows),
        **{name: getattr(corpus, name)[rows].tolist() for name in ("session", "clip", "window", "label")},
        "predicted": np.array(split.classes, object)[probabilities.argmax(1)],
        "probabilities": probabilities.tolist(),
    }


def _embeddings(result: Result) -> Columns:
    split, embeddings = result.trial.split, result.last.embeddings
    assert embeddings is not None
    rows = split.view.first_rows(split.test)[embedded_rows(split.sizes[2])]
    return {
        "trial_id": [result.trial.id] * len(rows),
        "label": split.view.corpus.label[rows].tolist(),
        "embedding": list(embeddings.astype(np.float32)),
    }


def _table(schema: pa.Schema, blocks: Sequence[Columns]) -> pa.Table:
    """Blocks of rows, one under another. Columns beyond the schema take the type of their values."""
    columns: dict[str, list] = {name: [] for names in (schema.names, *blocks) for name in names}
    for block in blocks:
        for name, column in columns.items():
            column.extend(block[name] if name in block else [None] * len(block["trial_id"]))
    types = dict(zip(schema.names, schema.types, strict=True))
    return pa.table({name: pa.array(column, types.get(name)) for name, column in columns.items()})

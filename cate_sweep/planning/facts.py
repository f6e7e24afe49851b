"""What a sweep's models read and how they train, as a report's paragraph of methods states it."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from cate_sweep.estimators.model import is_estimator
from cate_sweep.planning.trials import Trial
from cate_sweep.preprocessing.samples import SampleFormat
from cate_sweep.store.manifest import Facts

_TRAINING = "optimizer", "lr", "weight_decay", "schedule", "plateau_patience", "batch_size", "epochs", "patience"


def inputs_of(trials: Iterable[Trial]) -> Facts:
    """Returns the preprocessing that these trials' data went through, with the datasets' defaults filled in."""
    views = {id(trial.split.view): trial.split.view for trial in trials}
    return _distinct(map(_input, views.values()))


def stages_of(trials: Iterable[Trial]) -> dict[str, dict[str, Facts]]:
    """Returns the training options of each network's stages, by method and then by stage. Estimators have none."""
    stages: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for trial in {trial.config: trial for trial in trials}.values():
        for stage in (each.stage for each in trial.last.chain if not is_estimator(each.stage)):
            options = {name: getattr(stage, name) for name in _TRAINING}
            stages.setdefault(trial.config.values["method"], {}).setdefault(stage.name, []).append(options)
    return {method: {name: _distinct(options) for name, options in own.items()} for method, own in stages.items()}


def _input(view: SampleFormat) -> dict[str, Any]:
    """Returns the values of the preprocessing behind these samples. A dataset of ready features has only a few."""
    corpus = view.corpus
    ready = {"channels": list(view.channels), "reject": corpus.reject, "window": corpus.window_seconds}
    if corpus.origin is None:
        return ready | {"features": list(view.bands)}
    return ready | json.loads(corpus.origin.parameters) | {"channels": ready["channels"], "sfreq": corpus.origin.sfreq}


def _distinct(rows: Iterable[Mapping[str, Any]]) -> Facts:
    """Returns the distinct values under each key of these rows. Where a row lacks a key, its value is None."""
    rows = list(rows)
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: list({repr(row.get(key)): row.get(key) for row in rows}.values()) for key in keys}

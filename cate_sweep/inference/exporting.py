"""One trial's model, checked against the predictions that the sweep stored."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cate_sweep.engine.pack import Arrays, Options
from cate_sweep.errors import InputError, suggest
from cate_sweep.execution.job import Job, result_of
from cate_sweep.inference.decoder import Card, Decoder
from cate_sweep.planning.plan import Plan
from cate_sweep.planning.trials import StageRun, Trial, context_of
from cate_sweep.space import load_space
from cate_sweep.store import Results
from cate_sweep.store.stages import Stages

log = logging.getLogger(__name__)

_TOLERANCE = 1e-3  # of a probability


def export(results: Results | str | Path | None, out: str | Path, **selection: object) -> Path:
    """Writes the model of the one trial that has the given trial, study, config, task, subject, session or seed."""
    results, out = results if isinstance(results, Results) else Results(results), Path(out)
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or choose another --out.")
    trial_id = _select(results, {key: str(value) for key, value in selection.items() if value is not None})
    rows = results.table("trials", trials=[trial_id]).to_pylist()
    if not rows or rows[0]["status"] != "ok":
        raise InputError(f"Trial {trial_id} {'diverged' if rows else 'has not run'}, so it has no model.")
    plan, trial = _find(results, trial_id)
    weights = _weights(trial.last, Stages(results.folder), rows[0])
    decoder = Decoder(_card(plan, trial, rows[0]["simulated"]), weights, trial.split.scaler())

    stored = np.array(results.table("predictions", ["probabilities"], [trial_id])["probabilities"].to_pylist())
    found = decoder.probabilities(decoder.model(trial.config.method_name), trial.split.samples()[2])
    if not np.allclose(found, stored, rtol=0, atol=_TOLERANCE):
        raise InputError(
            f"Training trial {trial_id} again here does not give its stored predictions: hardware rounds differently. "
            "Run the sweep again with --set keep_models=true, and export then."
        )
    decoder.write(out)
    return out


def _select(results: Results, selection: dict[str, str]) -> str:
    members = results.plan.members.to_pandas(integer_object_nulls=True).rename(columns={"trial_id": "trial"})
    keys = ["study", "config", "task", "subject", "session", "seed", "trial"]
    for key, value in selection.items():
        if key not in keys:
            raise InputError(f"A trial is not chosen by '{key}'. {suggest(key, keys)}")
        known = members[key].map(str)
        if value not in known.values:
            raise InputError(
                f"{results.folder} has no such trial with {key} '{value}'. {suggest(value, known.unique())}"
            )
        members = members[known == value]
    if members["chosen"].any() and members["study"].nunique() == 1 and "config" not in selection:
        members = members[members["chosen"]]  # of a search, its winner
    if members["trial"].nunique() > 1:
        key = next(key for key in keys if members[key].nunique() > 1)
        choices = ", ".join(f"'{value}'" for value in members[key].unique()[:30])
        raise InputError(f"{members['trial'].nunique():,} trials match. Add --{key}, one of: {choices}.")
    return members["trial"].iloc[0]


def _find(results: Results, trial_id: str) -> tuple[Plan, Trial]:
    space = load_space(results.folder / "sweep.yaml")
    plan = Plan(space, "float32" if space.compute_dtype == "auto" else space.compute_dtype)
    scores = results.table("trials", ["validation_accuracy"]).to_pydict()
    plan.advance(dict.fromkeys(results.plan.members["trial_id"].to_pylist()) | dict(zip(*scores.values(), strict=True)))
    if trial_id not in plan.trials:
        raise InputError(f"The data or the method has changed since {results.folder} ran. Run the sweep again.")
    return plan, plan.trials[trial_id]


def _weights(stage_run: StageRun, stages: Stages, row: dict[str, Any]) -> Arrays:
    """The stored ones, or else from training it again as the sweep did."""
    if (weights := stages.weights(stage_run.id)) is not None:
        return weights
    inherited = {stage_run.parent.id: _weights(stage_run.parent, stages, row)} if stage_run.parent else {}
    log.info("Training the '%s' stage again, since its weights were not kept.", stage_run.stage.name)
    device = "cuda" if row["device"].startswith("cuda") and torch.cuda.is_available() else "cpu"
    options = Options(device, stage_run.compute_dtype, row["stack_size"] is not None, row["compiled"])
    return result_of(Job([stage_run], options, threads=1, inherited=inherited))[0].weights or {}


def _card(plan: Plan, trial: Trial, simulated: bool) -> Card:
    view, method, own = trial.split.view, trial.config.method, plan.space.datasets.get(trial.task.target)
    return Card(
        trial_id=trial.id,
        simulated=simulated,
        method=trial.config.values["method"],
        method_class=type(method).__name__,
        revision=method.revision,
        params=method.model_dump(mode="json"),
        context=context_of(trial.split),
        shape=trial.last.shape,
        classes=trial.split.classes,
        channels=view.channels,
        bands=view.bands,
        rate=view.corpus.rate,
        window_seconds=view.corpus.window_seconds,
        clip_windows=view.clip_windows,
        kept_windows=view.kept_windows,
        events=own.events if own else None,
        clip=own.clip if own else None,
        scaling=view.scaling,
    )

"""One trial's model, checked against the predictions that the sweep stored."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch

from cate_sweep.engine.pack import Arrays, Options
from cate_sweep.errors import InputError, suggest
from cate_sweep.execution.job import Job, result_of
from cate_sweep.inference.decoder import Card, Decoder
from cate_sweep.planning.builder import TrialBuilder
from cate_sweep.planning.chain import context_of
from cate_sweep.planning.config import schema_of
from cate_sweep.planning.trials import StageRun, Trial
from cate_sweep.space import Space, load_space
from cate_sweep.store import Results
from cate_sweep.store.stages import Stages

log = logging.getLogger(__name__)

_TOLERANCE = 1e-3  # of a probability


def export(
    results: Results | str | Path | None,
    out: str | Path,
    *,
    study: str | None = None,
    config: str | None = None,
    task: str | None = None,
    subject: str | int | None = None,
    session: str | int | None = None,
    seed: str | int | None = None,
    trial: str | None = None,
) -> Path:
    """Writes one trial's model to a safetensors file, and returns its path.

    Give as many of the keyword arguments as it takes to single out one trial.

    Args:
        results: A sweep or its folder. None means the newest under `results/`.
        out: The file to write, which must not exist.
        study: The study's name. For a search, it selects the config that the search chose.
        config: The config's label in the summary, such as "lr=0.001, d_model=64".
        task: The task's name.
        subject: The tested subject.
        session: The trial's session.
        seed: The trial's seed.
        trial: The trial's id, which is enough on its own.

    Example:
        cate_sweep.export("results/own-data", "stress.safetensors", config="variant=full", subject="0")
    """
    selection = {"study": study, "config": config, "task": task, "subject": subject, "session": session}
    selection |= {"seed": seed, "trial": trial}
    results, out = results if isinstance(results, Results) else Results(results), Path(out)
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or choose another --out.")
    trial_id = _select(results, {key: str(value) for key, value in selection.items() if value is not None})
    rows = results.table("trials", trials=[trial_id]).to_pylist()
    if not rows or rows[0]["status"] != "ok":
        raise InputError(f"Trial {trial_id} {'diverged' if rows else 'has not run'}, so it has no model.")
    space, found_trial = _find(results, trial_id)
    weights = _weights(found_trial.last, Stages(results.folder), rows[0])
    decoder = Decoder(_card(space, found_trial, rows[0]["simulated"]), weights, found_trial.split.scaler())

    stored = np.array(results.table("predictions", ["probabilities"], [trial_id])["probabilities"].to_pylist())
    found = decoder.probabilities(decoder.model(found_trial.config.method_name), found_trial.split.samples()[2])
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


def _find(results: Results, trial_id: str) -> tuple[Space, Trial]:
    """Rebuilds one trial from the sweep's search space and the swept values of its config."""
    space = load_space(results.folder / "sweep.yaml")
    members = results.plan.members
    member = members.filter(pc.equal(members["trial_id"], trial_id)).to_pylist()[0]
    (study,) = (each for each in results.plan.manifest.studies if each.name == member["study"])
    (task,) = (each for each in space.tasks if each.title == member["task"])
    swept = study.configs[member["config"]]
    name = space.method_named(swept["method"]) if "method" in swept else space.method[0]
    config = schema_of(name, space.protocol).parse(name, space.params | swept, "sweep.yaml")
    builder = TrialBuilder(space, "float32" if space.compute_dtype == "auto" else space.compute_dtype)
    builder.add(task, config, member["subject"])
    if trial_id not in builder.trials:
        raise InputError(f"The data or the method has changed since {results.folder} ran. Run the sweep again.")
    return space, builder.trials[trial_id]


def _weights(stage_run: StageRun, stages: Stages, row: dict[str, Any]) -> Arrays:
    """The stored ones, or else from training it again as the sweep did."""
    if (weights := stages.weights(stage_run.id)) is not None:
        return weights
    inherited = {stage_run.parent.id: _weights(stage_run.parent, stages, row)} if stage_run.parent else {}
    log.info("Training the '%s' stage again, since its weights were not kept.", stage_run.stage.name)
    device = "cuda" if row["device"].startswith("cuda") and torch.cuda.is_available() else "cpu"
    options = Options(device, stage_run.compute_dtype, row["stack_size"] is not None, row["compiled"])
    return result_of(Job([stage_run], options, threads=1, inherited=inherited))[0].weights or {}


def _card(space: Space, trial: Trial, simulated: bool) -> Card:
    view, method, own = trial.split.view, trial.config.method, space.datasets.get(trial.task.target)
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

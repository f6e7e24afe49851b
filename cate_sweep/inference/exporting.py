"""Exports one trial's model, after checking it against the predictions that the sweep stored."""

import shlex
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np

from cate_sweep.data.custom.recordings import FileDataset
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.errors import InputError
from cate_sweep.estimators import Estimator
from cate_sweep.inference.decoder import Card, Decoder
from cate_sweep.inference.selection import rebuild_trial, select_trial
from cate_sweep.inference.weights import recover_weights
from cate_sweep.methods.registry import user_code_hash
from cate_sweep.planning.chain import context_of
from cate_sweep.planning.trials import Trial
from cate_sweep.space import Space, load_space
from cate_sweep.store import Results
from cate_sweep.store.format import SPACE_FILE

_TOLERANCE = 1e-3  # the most by which a probability may differ from the stored one


def export(
    results: Results | str | Path | None,
    out: str | Path,
    *,
    study: str | None = None,
    config: str | None = None,
    task: str | None = None,
    subject: str | int | None = None,
    session: str | int | None = None,
    fold: str | int | None = None,
    seed: str | int | None = None,
    trial: str | None = None,
    method: str | None = None,
) -> Path:
    """Writes one trial's model to a safetensors file, and returns its path.

    Give as many of the arguments from `study` to `trial` as it takes to single out one trial.

    Args:
        results: A sweep or its folder. None means the newest under `results/`.
        out: The file to write, which must not exist.
        study: The study's name. For a search, it selects the config that the search chose.
        config: The config's name in the summary, or its values, such as "lr=0.001, d_model=64".
        task: The task's name.
        subject: The tested subject.
        session: The trial's session.
        fold: The trial's fold, from 1.
        seed: The trial's seed.
        trial: The trial's id, which is enough on its own.
        method: Your own method as "file.py:Class", if the file that the sweep ran has since moved or changed.

    Example:
        cate_sweep.export("results/own-data", "stress.safetensors", config="variant=full", subject="0")
    """
    results, out = results if isinstance(results, Results) else Results(results), Path(out)
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or choose another --out.")
    selection = {"study": study, "config": config, "task": task, "subject": subject, "session": session}
    selection |= {"fold": fold, "seed": seed, "trial": trial}
    trial_id = select_trial(results, {key: str(value) for key, value in selection.items() if value is not None})
    _decoder(results, trial_id, method).write(out)
    return out


def _decoder(results: Results, trial_id: str, method: str | None) -> Decoder:
    """Returns a trial's model, and raises `InputError` unless it gives the trial's stored predictions."""
    rows = results.table("trials", trials=[trial_id]).to_pylist()
    if not rows or rows[0]["status"] != "ok":
        raise InputError(f"Trial {trial_id} {'diverged' if rows else 'has not run'}, so it has no model.")
    (row,) = rows
    space = load_space(results.folder / SPACE_FILE)
    try:
        trial = rebuild_trial(results, space, trial_id, method)
    except InputError as error:
        raise InputError(f"{error}{_mention_copy(results, row)}") from error.__cause__
    stored = np.array(results.table("predictions", ["probabilities"], [trial_id])["probabilities"].to_pylist())
    card, test_samples = _card(space, trial, row), trial.split.samples()[2]
    for weights in recover_weights(results, trial, row):
        decoder = Decoder(card, weights, trial.split.scaler())
        if model := decoder.build(trial.config.method):
            unsaved = model.unsaved if isinstance(model, Estimator) else []
            with suppress(Exception) if unsaved else nullcontext():  # an estimator may not need what it has lost
                found = decoder.probabilities(model, test_samples)
                if found.shape == stored.shape and np.allclose(found, stored, rtol=0, atol=_TOLERANCE):
                    return decoder.with_reference(model)
            if unsaved:
                raise InputError(
                    f"{card.method} cannot be exported. An exported model holds only numbers and text, so that loading "
                    f"it runs no code, and this one has {unsaved[0]}. Fit it in your own script, and save it there."
                )
    if trial.id != trial_id:
        raise InputError(
            f"The data, the method or cate-sweep has changed since {results.folder} ran, and trial {trial_id} no "
            f"longer gives its stored predictions. Run the sweep again.{_mention_copy(results, row)}"
        )
    raise InputError(
        f"Training trial {trial_id} again here does not give its stored predictions: hardware rounds differently. "
        "Run the sweep again with --set keep_models=true, and export then."
    )


def _mention_copy(results: Results, row: dict) -> str:
    """Returns a sentence that points to the sweep's copy of a user's method, if it has one."""
    copy = results.folder / "code" / row["method_revision"].rpartition("+")[2] / row["method"]
    if not copy.parent.is_dir():
        return ""
    return f"\nThe folder keeps the method as it was trained. If you trust it, add --method {shlex.quote(str(copy))}"


def _card(space: Space, trial: Trial, row: dict) -> Card:
    """Returns the metadata that is exported with a trial's model. `row` is the trial's stored row."""
    view, method, own = trial.split.view, trial.config.method, space.datasets.get(trial.task.target)
    return Card(
        trial_id=row["trial_id"],
        simulated=row["simulated"],
        method=trial.config.values["method"],
        method_class=type(method).__name__,
        revision=method.revision,
        code_hash=user_code_hash(type(method), follow_built_ins=False),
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
        scaling=view.scaling,
        keeps_means=view.keeps_means,
        origin=view.corpus.origin,
        file_options=own.file_options if isinstance(own, FileDataset) else FileOptions(),
    )

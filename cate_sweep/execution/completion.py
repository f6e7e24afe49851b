"""Reports how a run ended: with one line if it went well, and with `Incomplete` if it did not."""

import logging
from pathlib import Path

import pandas as pd

from cate_sweep.errors import Incomplete
from cate_sweep.estimators import is_estimator
from cate_sweep.execution.logs import RAY_LOG
from cate_sweep.files import atomic
from cate_sweep.planning.plan import Plan
from cate_sweep.planning.trials import Trial
from cate_sweep.space.names import label
from cate_sweep.store import Results
from cate_sweep.text import counted

log = logging.getLogger(__name__)


def report_completion(results: Results, plan: Plan, trained: int, failures: list[tuple[Trial, str]]) -> Results:
    """Logs how many trials the folder holds, and returns `results`.

    Args:
        results: The sweep's results, after this run.
        plan: The plan that it ran.
        trained: The number of trials that were left to train when it started.
        failures: The trials that could not run, each with the text of its error.

    Raises:
        Incomplete: Some trials have no row, or all diverged.
    """
    listing = results.folder / "failures.log"
    listing.unlink(missing_ok=True)
    rows = results.trials(["status", "diverged_stage", "diverged_epoch"])
    diverged, n_planned = rows[rows["status"] == "diverged"], len(plan.trials)
    text = f"{len(rows):,} of {n_planned:,} trials"
    if plan.simulated:
        text += " on simulated data"
    text += f" are in {results.folder}"
    if len(diverged):
        text += f"; {len(diverged):,} diverged ({_where(diverged)})"
    log.info("%s.%s", text, "" if trained else " Nothing was left to train.")
    if failures:
        _write_failures(listing, failures)
        cause = failures[0][1].strip().splitlines()[-1]
        raise Incomplete(
            f"{counted(len(failures), 'trial')} could not run. The first error: {cause}\n"
            f"{listing} has each one in full. Run the sweep again to retry only what failed.",
            results,
        )
    if len(rows) < n_planned:
        raise Incomplete(
            f"{counted(n_planned - len(rows), 'trial')} did not run. {results.folder / RAY_LOG} may say why. "
            "Run the sweep again to train what is missing.",
            results,
        )
    if len(diverged) == n_planned:
        advice = "Lower the learning rate."
        if all(is_estimator(trial.last.stage) for trial in plan.trials.values()):
            advice = "The estimator's probabilities are NaN or infinite. Check its steps and its parameters."
        raise Incomplete(f"Every trial diverged ({_where(diverged)}). {advice}", results)
    return results


def _where(diverged: pd.DataFrame) -> str:
    """Says in which stages and epochs trials diverged, as in "3 in stage 'train', epoch 2"."""
    places = []
    for stage, epochs in diverged.groupby("diverged_stage")["diverged_epoch"]:
        first, last = int(epochs.min()), int(epochs.max())
        span = f"epoch {first}" if first == last else f"epochs {first} to {last}"
        places.append(f"{len(epochs):,} in stage '{stage}', {span}")
    return "; ".join(places)


def _write_failures(path: Path, failures: list[tuple[Trial, str]]) -> None:
    """Writes a file that names each failed trial and gives its error."""
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        for trial, error in failures:
            names = f"{trial.task.title}, subject {trial.split.subject}, seed {trial.last.seed}"
            file.write(f"trial {trial.id}: {names}, {label(trial.config.values)}\n{error.strip()}\n\n")

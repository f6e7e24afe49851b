"""What a run says at its end."""

import logging

from cate_sweep.errors import Incomplete
from cate_sweep.files import atomic
from cate_sweep.planning.config import label
from cate_sweep.planning.plan import Plan
from cate_sweep.planning.trials import Trial
from cate_sweep.store import Results

log = logging.getLogger(__name__)


def report_completion(results: Results, plan: Plan, trained: int, failures: list[tuple[Trial, str]]) -> Results:
    listing = results.folder / "failures.log"
    listing.unlink(missing_ok=True)
    status = results.table("trials", ["status"])["status"].to_pylist()
    diverged, planned = status.count("diverged"), len(plan.trials)
    text = f"{len(status):,} of {planned:,} trials" + " on simulated data" * plan.simulated
    text += f" are in {results.folder}" + f"; {diverged:,} diverged" * bool(diverged)
    log.info("%s.%s", text, "" if trained else " Nothing was left to train.")
    if failures:
        with atomic(listing) as draft, draft.open("w", encoding="utf-8") as file:
            for trial, error in failures:
                names = f"{trial.task.title}, subject {trial.split.subject}, seed {trial.last.seed}"
                file.write(f"trial {trial.id}: {names}, {label(trial.config.values)}\n{error.strip()}\n\n")
        cause = failures[0][1].strip().splitlines()[-1]
        message = (
            f"{len(failures):,} trials could not run. The first: {cause}\nSee {listing}; a new run tries them again."
        )
        raise Incomplete(message, results)
    if len(status) < planned:
        raise Incomplete(f"{planned - len(status):,} trials did not run. See {results.folder / 'ray.log'}.", results)
    if diverged == planned:
        raise Incomplete("Every trial diverged. Lower the learning rate.", results)
    return results

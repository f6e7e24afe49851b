"""A search, as a function of the validation scores that it is told. Resuming it is replaying it."""

import math
import warnings
from collections.abc import Generator
from typing import Any, NamedTuple

from cate_sweep.space.studies import Search


class Candidate(NamedTuple):
    values: dict[str, Any]
    share: float  # of its epochs, to train for


def explore(search: Search) -> Generator[list[Candidate], list[float], Candidate]:
    """Yields a round of candidates, takes their scores, and in the end returns the best that ran at full length."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # of options that it calls experimental
        sampler = (
            optuna.samplers.TPESampler(seed=search.seed, n_startup_trials=min(search.per_round, 10), constant_liar=True)
            if search.search == "tpe"
            else optuna.samplers.RandomSampler(search.seed)
        )
    study = optuna.create_study(sampler=sampler, direction="maximize")
    finalists = []
    for asked in range(0, search.budget, search.per_round):
        trials = [study.ask() for _ in range(min(search.per_round, search.budget - asked))]
        running = [(trial, _suggest(trial, search)) for trial in trials]
        factor = search.halving or 1
        rungs = int(math.log(len(running), factor) + 1e-9) if search.halving else 0
        for rung in range(rungs + 1):
            scores = yield [Candidate(values, factor ** (rung - rungs)) for _, values in running]
            ranked = sorted(zip(scores, running, strict=True), key=lambda pair: -pair[0])
            running = [entry for _, entry in ranked[: len(ranked) // factor]]
            for place, (score, (trial, values)) in enumerate(ranked):
                trial.report(score, rung)
                if rung == rungs:
                    study.tell(trial, score)
                    finalists.append((score, values))
                elif place >= len(running):
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
    return Candidate(max(finalists, key=lambda pair: pair[0])[1], 1)


def _suggest(trial: Any, search: Search) -> dict[str, Any]:
    values = {}
    for name, span in search.ranges.items():
        if span.choice:
            values[name] = span.choice[trial.suggest_categorical(name, range(len(span.choice)))]
        elif span.integer:
            values[name] = trial.suggest_int(name, *span.integer)
        else:  # rounded, so that a label gives the very value
            low, high = span.corners
            values[name] = min(max(float(f"{trial.suggest_float(name, low, high, log=bool(span.log)):.4g}"), low), high)
    return values

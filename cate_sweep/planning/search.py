"""Proposes values for a search's ranges, round by round, from the validation scores that it is told.

A searcher is deterministic, so a sweep resumes a search by telling a new searcher the stored scores.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from cate_sweep.space.studies import Search


class Candidate(NamedTuple):
    """Values to try, and for how long."""

    values: dict[str, Any]
    share: float  # The share of the config's epochs, which is below 1 in the early rungs of halving.


class Searcher:
    """Random or TPE search by Optuna, with optional successive halving within each round.

    Example:
        searcher = Searcher(search)
        while searcher.candidates:
            searcher.tell([score(candidate) for candidate in searcher.candidates])
        print(searcher.best)
    """

    def __init__(self, search: Search) -> None:
        self._search, self._study = search, _optuna_study(search)
        self._factor = search.halving or 1
        self._asked = 0
        self._finalists: list[tuple[float, dict[str, Any]]] = []  # scores and values, trained at full length
        self._running: list[tuple[Any, dict[str, Any]]] = []  # this rung's Optuna trials, with their values
        self._rung = self._last_rung = 0
        self._start_round()

    @property
    def candidates(self) -> list[Candidate]:
        """The candidates that need a score now. There are none once the search is over."""
        return [Candidate(values, self._factor ** (self._rung - self._last_rung)) for _, values in self._running]

    @property
    def best(self) -> Candidate:
        """The candidate with the highest score among those that trained at full length."""
        return Candidate(max(self._finalists, key=lambda pair: pair[0])[1], 1)

    def tell(self, scores: Sequence[float]) -> None:
        """Takes one score for each of `candidates`, and moves on to the next rung or round."""
        from optuna.trial import TrialState

        ranked = sorted(zip(scores, self._running, strict=True), key=lambda pair: -pair[0])
        n_promoted = len(ranked) // self._factor
        for place, (score, (trial, values)) in enumerate(ranked):
            trial.report(score, self._rung)
            if self._rung == self._last_rung:
                self._study.tell(trial, score)
                self._finalists.append((score, values))
            elif place >= n_promoted:
                self._study.tell(trial, state=TrialState.PRUNED)
        if self._rung == self._last_rung:
            self._start_round()
        else:
            self._running = [entry for _, entry in ranked[:n_promoted]]
            self._rung += 1

    def _start_round(self) -> None:
        """Asks Optuna for the next round's candidates, or for none once the budget is spent, and starts at rung 0."""
        size = min(self._search.per_round, self._search.budget - self._asked)
        self._asked += size
        trials = [self._study.ask() for _ in range(size)]
        self._running = [(trial, _suggest(trial, self._search)) for trial in trials]
        self._rung = 0
        self._last_rung = int(math.log(size, self._factor) + 1e-9) if self._search.halving and size else 0


def _optuna_study(search: Search) -> Any:
    """Returns a new Optuna study that maximises, with the search's seeded sampler. It silences Optuna's log."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # Optuna warns that these options are experimental
        sampler: Any = optuna.samplers.RandomSampler(search.seed)
        if search.search == "tpe":  # Optuna's default for `multivariate` differs between its versions
            sampler = optuna.samplers.TPESampler(
                seed=search.seed, n_startup_trials=min(search.per_round, 10), constant_liar=True, multivariate=True
            )
    return optuna.create_study(sampler=sampler, direction="maximize")


def _suggest(trial: Any, search: Search) -> dict[str, Any]:
    """Returns a value from each range, as an Optuna trial suggests it. Floats are rounded to 4 significant digits."""
    values = {}
    for name, span in search.ranges.items():
        if span.choice:
            values[name] = span.choice[trial.suggest_categorical(name, range(len(span.choice)))]
        elif span.integer:
            values[name] = trial.suggest_int(name, *span.integer)
        else:
            low, high = span.corners
            exact = trial.suggest_float(name, low, high, log=bool(span.log))
            rounded = float(f"{exact:.4g}")  # so that a config's short label states its exact value
            values[name] = min(max(rounded, low), high)
    return values

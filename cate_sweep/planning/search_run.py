"""Runs one search within a plan: its candidates become trials, and their scores go back to the searcher."""

import logging
import math
from collections.abc import Hashable, Mapping
from statistics import fmean
from typing import Any

from cate_sweep.errors import InputError
from cate_sweep.metrics import lowest_score
from cate_sweep.planning.builder import TrialBuilder
from cate_sweep.planning.config import Config
from cate_sweep.planning.configs import Configs
from cate_sweep.planning.membership import Membership
from cate_sweep.planning.search import Candidate, Searcher
from cate_sweep.planning.trials import Trial
from cate_sweep.space import Task
from cate_sweep.space.names import label
from cate_sweep.space.studies import Search

log = logging.getLogger(__name__)

Scores = Mapping[str, float | None]  # validation scores by trial id; None for a trial that diverged or failed

_INVALID_SCORE = -2  # below every metric's range


class SearchRun:
    """One study's search on one task.

    Where one trial's validation data holds another's test data, each fold or tested subject gets a search of its own,
    and `scope` names it. Otherwise `scope` is None. Scores are averaged over all the trials in the scope.
    """

    def __init__(
        self, study: str, task: Task, scope: Hashable, configs: Configs, builder: TrialBuilder, members: Membership
    ) -> None:
        search = configs.studies[study]
        assert isinstance(search, Search)
        self._study, self._search, self._task, self._scope = study, search, task, scope
        self._configs, self._builder, self._members = configs, builder, members
        self._searcher = Searcher(search)
        self._awaited = [self._add(candidate) for candidate in self._searcher.candidates]  # each candidate's trials
        if not any(self._awaited):
            raise InputError(f"studies.{study}: none of the first configs can be trained. Narrow its ranges.")

    @property
    def is_over(self) -> bool:
        """Whether the search has chosen its config."""
        return not self._awaited

    def advance(self, scores: Scores, by_clip: Scores) -> None:
        """Moves through every round whose trials all have a score, and plans the trials of the next one.

        A longer window is easier to classify, so a search over the windows ranks by the scores `by_clip`.
        """
        ranking = by_clip if self._configs.sweeps_windowing(self._search) else scores
        while self._awaited and all(trial.id in scores for trials in self._awaited for trial in trials):
            self._searcher.tell([_mean_score(trials, ranking) for trials in self._awaited])
            self._awaited = [self._add(candidate) for candidate in self._searcher.candidates]
            if self.is_over:
                swept, config = self._resolve(self._searcher.best)
                trials = self._builder.add(self._task, config, self._scope)
                self._members.choose(self._study, swept, config, trials, apart=self._scope is not None)

    def _add(self, candidate: Candidate) -> list[Trial]:
        """Plans and returns a candidate's trials. If its values are invalid together, it warns and returns none."""
        try:
            swept, config = self._resolve(candidate)
            self._builder.check_models(self._task, config)
        except InputError as error:
            log.warning("Left out %s: %s", label(candidate.values), error)
            return []
        trials = self._builder.add(self._task, config, self._scope)
        self._members.add(self._study, swept, trials)
        return trials

    def _resolve(self, candidate: Candidate) -> tuple[dict[str, Any], Config]:
        """Returns a candidate's swept values and config, with its epochs shortened under halving."""
        values, where = candidate.values, f"studies.{self._study}"
        config = self._configs.resolve(values, where)
        if self._search.halving:
            values = values | {"epochs": math.ceil(round(config.values["epochs"] * candidate.share, 9))}
            config = self._configs.resolve(values, where)
        return config.swept(values), config


def _mean_score(trials: list[Trial], scores: Scores) -> float:
    """Returns the mean of the trials' `_score`, or `_INVALID_SCORE` for a candidate that has no trials."""
    if not trials:
        return _INVALID_SCORE
    return fmean(_score(trial, scores.get(trial.id)) for trial in trials)


def _score(trial: Trial, score: float | None) -> float:
    """Returns the score, or the metric's lowest possible value if the trial diverged or its metric is undefined."""
    return lowest_score(trial.split.select_by) if score is None or math.isnan(score) else score

"""Choosing the trials that enter a table, so that all its rows cover the same subjects."""

from dataclasses import dataclass

import pandas as pd

from cate_sweep.metrics import lowest_score
from cate_sweep.report.sweep import Sweep

CELL = ["task", "config"]


@dataclass(frozen=True)
class Coverage:
    """The test sets on which one study's configs are compared, for one metric.

    A test set is left out for all configs if any of them has no result on it yet. A diverged trial has a result: the
    lowest possible score. Otherwise a config would gain from lacking the hard subjects, or from diverging on them.
    A config that has no score at all is ignored here, so that the others still show theirs.

    Attributes:
        trials: The study's trials that count, each with its `score`.
        open_slots: The test sets and seeds on which some config has no result.
    """

    sweep: Sweep
    metric: str
    trials: pd.DataFrame
    open_slots: pd.Series

    @classmethod
    def of(cls, sweep: Sweep, trials: pd.DataFrame, metric: str) -> Coverage:
        """Finds the test sets that all the configs of these trials have a result on."""
        trials = _with_scores(sweep, trials, metric)
        n_configs = trials.groupby("task")["config"].transform("nunique")
        open_slots = trials["slot"][~trials["has_result"]]
        trials = trials[~trials["slot"].isin(open_slots)]
        is_shared = trials.groupby(["task", "subject"])["config"].transform("nunique") == n_configs[trials.index]
        return cls(sweep, metric, trials[is_shared], open_slots)

    def restrict(self, others: pd.DataFrame) -> pd.DataFrame:
        """Returns the trials of one config, from any study, on these test sets. It drops unfinished subjects."""
        others = _with_scores(self.sweep, others, self.metric)
        covered = self.trials[["task", "subject"]].drop_duplicates()
        others = others[~others["slot"].isin(self.open_slots)].merge(covered)
        return others[others.groupby(["task", "subject"])["has_result"].transform("all").astype(bool)]

    def pooled_tasks(self) -> list[str]:
        """Returns the tasks on which no subject has a score of its own in this metric."""
        return [] if self.metric == "accuracy" else list(self.sweep.pools)

    def by_subject(self, trials: pd.DataFrame, rows: list[str]) -> pd.DataFrame:
        """Returns the trials' scores, with a column for each subject and a row for each value of the `rows` columns.

        For a pooled task, the columns hold the jackknife's pseudo-values instead.
        """
        is_pooled = trials["task"].isin(self.pooled_tasks())
        scores = subject_means(trials[~is_pooled], rows, "score")
        if not is_pooled.any():
            return scores.unstack("subject")
        pseudo_values = {
            key: self.sweep.pools[own["task"].iloc[0]].pseudo_values(own, self.metric)
            for key, own in trials[is_pooled].groupby(rows)
        }
        pooled = pd.concat(pseudo_values, names=[*rows, "subject"])
        return (pd.concat([scores, pooled]) if len(scores) else pooled).unstack("subject")


def subject_means(trials: pd.DataFrame, rows: list[str], column: str) -> pd.Series:
    """Averages a column over the folds and seeds of each session, and then over the sessions of each subject."""
    by_session = trials.groupby([*rows, "subject", "session"], dropna=False)[column].mean()
    return by_session.groupby([*rows, "subject"]).mean()


def trial_counts(planned: pd.DataFrame, covered: pd.DataFrame, rows: list[str] = CELL) -> pd.DataFrame:
    """Returns the counts of trials for each value of `rows`, and whether they are the base config's or cut a recording.

    `n_scored` counts the trials that ended well and are among `covered`, and so enter its mean.
    """
    is_ok = planned["status"] == "ok"
    flags = {
        "ok": is_ok,
        "diverged": planned["status"] == "diverged",
        "scored": is_ok & planned.index.isin(covered.index),
    }
    return (
        planned.assign(**flags)
        .groupby(rows)
        .agg(
            base=("base", "all"),
            n_scored=("scored", "sum"),
            n_ok=("ok", "sum"),
            n_diverged=("diverged", "sum"),
            n_planned=("ok", "size"),
            cut_in_recording=("cut_in_recording", "any"),
        )
    )


def _with_scores(sweep: Sweep, trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Returns the trials of the configs that have any score, with the columns `score` and `has_result`."""
    diverged = trials["status"] == "diverged"
    is_scored = trials[metric].notna() | (trials["task"].isin(list(sweep.pools)) & (trials["status"] == "ok"))
    trials = trials.assign(score=trials[metric].mask(diverged, lowest_score(metric)), has_result=is_scored | diverged)
    return trials[is_scored.groupby([trials[key] for key in CELL]).transform("any").astype(bool)]

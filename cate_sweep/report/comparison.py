"""One study's numbers for one metric: each config's score, and its difference from the base config."""

from dataclasses import dataclass

import pandas as pd

from cate_sweep.metrics import lowest_score
from cate_sweep.report.coverage import CELL, Coverage, subject_means, trial_counts
from cate_sweep.report.statistics import TIE, describe, holm, picked_on_others, sign_flip_p
from cate_sweep.report.sweep import Study, Sweep

_NAN = float("nan")


@dataclass(frozen=True)
class Tuning:
    """The score of a study's best config on one task, and a fair estimate of what choosing a config would score."""

    best: list[str]  # These configs have the highest mean test score.
    best_score: float
    picked_score: float  # This is the mean when each subject gets the config that is best on the others.


@dataclass(frozen=True)
class Comparison:
    """A study's scores in one metric. The three frames have a row for each planned (task, config), in order."""

    metric: str
    coverage: Coverage
    scores: pd.DataFrame  # It has a column for each subject.
    differences: pd.DataFrame  # These are from the base config, with a column for each subject.
    cells: pd.DataFrame  # It has a column for each statistic.
    tuning: dict[str, Tuning]  # The keys are tasks.
    controls: dict[str, pd.DataFrame]  # For each shuffled-label control's title, these are its statistics by task.

    @property
    def tasks(self) -> list[str]:
        return list(self.cells.index.unique("task"))

    @property
    def paired(self) -> bool:
        """Whether any config has a difference from the base config."""
        return bool(self.cells["delta"][~self.cells["base"]].notna().any())


def compare(sweep: Sweep, study: Study, metric: str) -> Comparison:
    """Computes a study's means, intervals and tests, on the subjects that all its configs have."""
    coverage, lowest = Coverage.of(sweep, study.trials, metric), lowest_score(metric)
    counts = trial_counts(study.trials, coverage.trials)
    order = pd.MultiIndex.from_product([sweep.tasks, study.labels], names=CELL)
    counts = counts.reindex(order[order.isin(counts.index)])
    tasks = counts.index.get_level_values("task")

    scores = coverage.by_subject(coverage.trials, CELL).reindex(counts.index)
    base_trials = coverage.restrict(study.base)
    base = coverage.by_subject(base_trials, ["task"]).reindex(index=tasks, columns=scores.columns)
    differences = scores - base.to_numpy(dtype=float)
    own, paired = describe(scores, lowest, 1), describe(differences, lowest - 1, 1 - lowest)
    p = sign_flip_p(differences.to_numpy(dtype=float))
    p[counts["base"].to_numpy(dtype=bool)] = _NAN

    # A pooled metric's columns are pseudo-values of groups of subjects, so they give no sd and no count.
    is_pooled = tasks.isin(coverage.pooled_tasks())
    n_subjects, n_paired = _n_subjects(coverage.trials, own["n"]), _n_subjects(base_trials, paired["n"])
    real = scores[~scores.index.isin(study.shuffled, level="config") & ~is_pooled]
    tuning = {task: worth for task in real.index.unique("task") if (worth := _tuning(real.loc[task]))}
    controls = _controls(sweep, study, coverage)
    largest = _largest_class(sweep, coverage)
    gains = coverage.trials.assign(gain=coverage.trials["accuracy_best_test_epoch"] - coverage.trials["accuracy"])

    cells = pd.DataFrame(
        {
            "n_subjects": n_subjects,
            "mean": own["mean"],
            "sd": own["sd"].mask(is_pooled),
            "ci_low": own["ci_low"],
            "ci_high": own["ci_high"],
            "delta": paired["mean"],
            "p_holm": holm(p),
            "metric": metric,
            "n_paired": n_paired,
            "delta_ci_low": paired["ci_low"],
            "delta_ci_high": paired["ci_high"],
            **counts.drop(columns="cut_in_recording"),
            "chance": tasks.map(_chance(sweep, metric, largest)).astype(float),
            "picked_on_others": tasks.map({task: worth.picked_score for task, worth in tuning.items()}).astype(float),
            "peeking_gain": subject_means(gains, CELL, "gain").groupby(CELL).mean() if metric == "accuracy" else _NAN,
            "chosen": tasks.map(_choices(study)).astype(object),
            "simulated": sweep.simulated,
            "cut_in_recording": counts["cut_in_recording"],
            "shuffled_labels": counts.index.isin(study.shuffled, level="config"),
            "measured_chance": _measured_chance(sweep, study, controls, counts.index),
            "largest_class": tasks.map(largest).astype(float) if metric == "accuracy" else _NAN,
            **_pooled(sweep, coverage),
            "name": counts.index.get_level_values("config").map(study.titles),
        },
        counts.index,
    )
    return Comparison(metric, coverage, scores, differences, cells, tuning, controls)


def _n_subjects(trials: pd.DataFrame, n_values: pd.Series) -> pd.Series:
    """Returns the number of subjects that these trials have on each row's task, or 0 for a row without values."""
    counts = trials.groupby("task")["subject"].nunique().reindex(n_values.index.get_level_values("task"), fill_value=0)
    return n_values.mask(n_values > 0, counts.to_numpy())


def _choices(study: Study) -> dict[str, str]:
    """Returns, by task, the labels of the configs that a search chose, joined by semicolons. A grid has none."""
    if study.search is None:
        return {}
    chosen = study.search[study.search["chosen"]]
    return {task: "; ".join(labels.unique()) for task, labels in chosen.groupby("task")["config"]}


def _tuning(scores: pd.DataFrame) -> Tuning | None:
    """Compares the best of one task's configs with the one that is picked without seeing each subject.

    Returns None if there are fewer than two subjects, or fewer than two configs with scores for them all.
    """
    scores = scores.dropna(axis=1, how="all").dropna()
    if min(scores.shape) < 2:
        return None
    means = scores.mean(axis=1)
    return Tuning(list(means.index[means >= means.max() - TIE]), means.max(), picked_on_others(scores.to_numpy()))


def _largest_class(sweep: Sweep, coverage: Coverage) -> dict[str, float]:
    """Returns, by task, the share of the test set's commonest class."""
    shares = subject_means(coverage.trials, ["task"], "majority_share").groupby("task").mean().to_dict()
    for task in sweep.pools.keys() & shares.keys():
        subjects = coverage.trials["subject"][coverage.trials["task"] == task].unique()
        shares[task] = sweep.pools[task].largest_class(subjects, by_window=coverage.metric != "accuracy")
    return shares


def _chance(sweep: Sweep, metric: str, largest: dict[str, float]) -> dict[str, float]:
    """Returns, by task, the score of guessing. It is NaN for F1, where that depends on how one guesses."""
    if metric == "average_precision":
        return {task: 1 - share for task, share in largest.items()}
    fixed = {"auroc": 0.5, "kappa": 0.0, "f1": _NAN}
    return {task.name: fixed.get(metric, 1 / len(task.classes)) for task in sweep.manifest.tasks}


def _controls(sweep: Sweep, study: Study, coverage: Coverage) -> dict[str, pd.DataFrame]:
    """Returns, by title, the statistics of each control that fits a config of the study, on the study's subjects."""
    controls = {}
    for control in sweep.controls:
        if any(control.fits(study.configs.get(label, {})) for label in study.labels):
            trials = coverage.restrict(control.trials)
            cells = describe(coverage.by_subject(trials, ["task"]), lowest_score(coverage.metric), 1)
            counts = trial_counts(control.trials, control.trials[control.trials["trial_id"].isin(trials["trial_id"])])
            cells["sd"] = cells["sd"].mask(cells.index.isin(coverage.pooled_tasks()))
            controls[control.title] = counts.droplevel("config").join(cells)
    return controls


def _measured_chance(sweep: Sweep, study: Study, controls: dict[str, pd.DataFrame], cells: pd.Index) -> pd.Series:
    """Returns, for each (task, config), the score of the most specific control that fits it, or NaN if none does."""
    chance = pd.Series(_NAN, cells)
    for control in sorted(sweep.controls, key=lambda control: len(control.setting)):
        if control.title in controls:
            fitting = [label for label in study.labels if control.fits(study.configs.get(label, {}))]
            means = controls[control.title]["mean"].reindex(cells.get_level_values("task"))
            chance = chance.mask(cells.isin(fitting, level="config"), means.to_numpy())
    return chance


def _pooled(sweep: Sweep, coverage: Coverage) -> dict[str, pd.Series | float]:
    """Returns the columns `pooled_by_window` and `pooled_by_subject`, for tasks whose subjects have one label each."""
    by_window, by_subject = {}, {}
    for (task, config), trials in coverage.trials[coverage.trials["task"].isin(list(sweep.pools))].groupby(CELL):
        by_window[task, config] = sweep.pools[task].by_window(trials, coverage.metric)
        by_subject[task, config] = sweep.pools[task].by_subject(trials, coverage.metric)
    columns = {"pooled_by_window": by_window, "pooled_by_subject": by_subject}
    return {name: pd.Series(scores) if scores else _NAN for name, scores in columns.items()}

"""One study's numbers for one metric: each config's score, and its difference from the base config."""

from dataclasses import dataclass

import pandas as pd

from cate_sweep.report.statistics import TIE, describe, holm, picked_on_others, sign_flip_p
from cate_sweep.report.sweep import Study, Sweep

_CELL = ["task", "config"]


@dataclass(frozen=True)
class Tuning:
    best: list[str]  # the configs with the highest mean test score
    best_score: float
    picked_score: float  # when each subject gets the config that is best on the others
    n_configs: int


@dataclass(frozen=True)
class Comparison:
    """The frames have a row per planned (task, config), in the plan's order."""

    metric: str
    scores: pd.DataFrame  # a column per subject
    differences: pd.DataFrame  # likewise, from the base config
    cells: pd.DataFrame  # a column per statistic
    tuning: dict[str, Tuning]  # by task

    @property
    def tasks(self) -> list[str]:
        return list(self.cells.index.unique("task"))

    @property
    def paired(self) -> bool:
        """Whether any config has a difference from the base config."""
        return bool(self.cells["delta"][~self.cells["base"]].notna().any())


def compare(sweep: Sweep, study: Study, metric: str) -> Comparison:
    counts = _counts(study.trials, metric)
    order = pd.MultiIndex.from_product([sweep.tasks, study.labels], names=_CELL)
    counts = counts.reindex(order[order.isin(counts.index)])

    scores = _by_subject(study.trials, _CELL, metric).reindex(counts.index)
    tasks = scores.index.get_level_values("task")
    base = _by_subject(sweep.base, ["task"], metric).reindex(index=tasks, columns=scores.columns)
    differences = scores - base.to_numpy(dtype=float)
    paired = describe(differences)
    p = sign_flip_p(differences.to_numpy(dtype=float))
    p[counts["base"].to_numpy(dtype=bool)] = float("nan")

    tuning = {task: worth for task in tasks.unique() if (worth := _tuning(scores.loc[task]))}
    chance = {task.name: _chance(metric, len(task.classes)) for task in sweep.manifest.tasks}
    gains = study.trials.assign(gain=study.trials["accuracy_best_test_epoch"] - study.trials["accuracy"])
    cells = (
        describe(scores)
        .rename(columns={"n": "n_subjects"})
        .assign(
            delta=paired["mean"],
            p_holm=holm(p),
            metric=metric,
            n_paired=paired["n"],
            delta_ci_low=paired["ci_low"],
            delta_ci_high=paired["ci_high"],
            **counts,
            chance=tasks.map(chance),
            picked_on_others=tasks.map({task: worth.picked_score for task, worth in tuning.items()}).astype(float),
            peeking_gain=_by_subject(gains, _CELL, "gain").mean(axis=1) if metric == "accuracy" else float("nan"),
            chosen=tasks.map(_choices(study)).astype(object),
            simulated=sweep.simulated,
        )
    )
    return Comparison(metric, scores, differences, cells, tuning)


def _by_subject(trials: pd.DataFrame, rows: list[str], column: str) -> pd.DataFrame:
    return trials.groupby([*rows, "subject"])[column].mean().unstack("subject")


def _counts(trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    flagged = trials.assign(ok=trials["status"] == "ok", diverged=trials["status"] == "diverged")
    return flagged.groupby(_CELL).agg(
        base=("base", "all"),
        n_scored=(metric, "count"),
        n_ok=("ok", "sum"),
        n_diverged=("diverged", "sum"),
        n_planned=("ok", "size"),
    )


def _choices(study: Study) -> dict[str, str]:
    """By task, the configs that a search chose."""
    if study.search is None:
        return {}
    chosen = study.search[study.search["chosen"]]
    return {task: "; ".join(labels.unique()) for task, labels in chosen.groupby("task")["config"]}


def _tuning(scores: pd.DataFrame) -> Tuning | None:
    # A config that lacks a hard subject would win for that reason alone.
    complete = scores.dropna(axis=1, how="all").dropna()
    if min(complete.shape) < 2:
        return None
    means = complete.mean(axis=1)
    best = list(means.index[means >= means.max() - TIE])
    return Tuning(best, means.max(), picked_on_others(complete.to_numpy()), len(complete))


def _chance(metric: str, n_classes: int) -> float:
    """What guessing scores. For F1 that depends on the classes' sizes."""
    return {"auroc": 0.5, "kappa": 0.0, "f1": float("nan")}.get(metric, 1 / n_classes)

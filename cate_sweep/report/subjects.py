"""Each subject's own score: the numbers that a study's means and tests are made of."""

import re

import pandas as pd

from cate_sweep.report.comparison import Comparison
from cate_sweep.report.coverage import subject_means, trial_counts
from cate_sweep.report.sweep import Study

_ROW = ["task", "config", "subject"]


def subject_scores(study: Study, comparison: Comparison) -> pd.DataFrame:
    """Returns a row for each planned task, config and subject. Its score is NaN if the subject is in no mean."""
    coverage = comparison.coverage
    counts = trial_counts(study.trials, coverage.trials, _ROW)
    own = coverage.trials[~coverage.trials["task"].isin(coverage.pooled_tasks())]
    rows = counts.drop(columns="base").assign(score=subject_means(own, _ROW[:2], "score")).reset_index()
    subjects = pd.DataFrame({"subject": sorted(rows["subject"].unique(), key=_in_natural_order)})
    ordered = comparison.cells[["metric", "simulated", "name"]].reset_index().merge(subjects, how="cross").merge(rows)
    return ordered[[*_ROW, "score", "metric", *counts.columns.drop("base"), "simulated", "name"]]


def _in_natural_order(subject: str) -> list[str | int]:
    """Returns a sorting key that puts "s2" before "s10"."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", subject))]

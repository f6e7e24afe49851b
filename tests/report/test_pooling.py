"""Patients against controls: no subject has a metric of its own."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from cate_sweep.report import summarize
from cate_sweep.report.pooling import Pool
from cate_sweep.report.statistics import describe
from tests.report.sweeps import made_up

CLASSES = ["control", "patient"]
REFERENCE = {
    "accuracy": lambda y, p: metrics.accuracy_score(y, p > 0.5),
    "balanced_accuracy": lambda y, p: metrics.balanced_accuracy_score(y, p > 0.5),
    "f1": lambda y, p: metrics.f1_score(y, p > 0.5, average="macro"),
    "kappa": lambda y, p: metrics.cohen_kappa_score(y, p > 0.5),
    "auroc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
}


def patients(seeds=(0,)):
    """Twelve subjects, of whom four are patients, with five to seven windows each."""
    sweep = made_up({"s": {"variant": ["full", "no_nerm"]}}, ["b"], 12, (None,), seeds, classes=CLASSES)
    rng = np.random.default_rng(0)
    rows = sweep.trials[["trial_id", "subject", "seed", "variant"]].merge(
        pd.DataFrame({"window": range(7)}), how="cross"
    )
    rows = rows[rows["window"] < 5 + rows["subject"].astype(int) % 3]
    rows["y"] = (rows["subject"].astype(int) <= 4).astype(int)
    rows["p"] = (1 / (1 + np.exp(0.5 - rows["y"] + 1.5 * rng.normal(size=len(rows))))).astype(np.float32)
    stored = {"label": np.array(CLASSES)[rows["y"]], "probabilities": [[1 - p, p] for p in rows["p"]]}
    sweep.details = {"predictions": rows[["trial_id", "window"]].assign(**stored)}
    accuracy = sweep.trials["trial_id"].map(((rows["p"] > 0.5) == rows["y"]).groupby(rows["trial_id"]).mean())
    sweep.trials = sweep.trials.assign(majority_share=1.0, accuracy=accuracy, auroc=None, average_precision=None)
    return sweep, rows


def test_pooled_metrics_are_scikit_learns_by_window_and_by_subject(tmp_path):
    sweep, rows = patients(seeds=(0, 1))
    summary = summarize(sweep.write(tmp_path), list(REFERENCE), detail=True)
    for cell in summary.frame.itertuples():
        seeds = [own for _, own in rows[rows["variant"] == cell.config.removeprefix("variant=")].groupby("seed")]
        means = [own.groupby("subject")[["y", "p"]].mean() for own in seeds]
        by_window, by_subject = (np.mean([REFERENCE[cell.metric](x.y, x.p) for x in each]) for each in (seeds, means))
        assert (cell.pooled_by_window, cell.pooled_by_subject) == pytest.approx((by_window, by_subject))
        assert cell.n_subjects == cell.n_paired == 12 and cell.ci_low < cell.mean < cell.ci_high
        assert cell.metric == "accuracy" or cell.mean == pytest.approx(by_window)
        assert f"{100 * by_subject:.2f}" in summary.render()
    assert summary.frame["largest_class"].max() == pytest.approx(8 / 12)
    assert "undefined" not in summary.render() and "†" not in summary.render()


def test_diverging_on_the_patients_does_not_help(tmp_path):
    sweep, _ = patients()
    before = summarize(sweep.write(tmp_path / "before"), list(REFERENCE)).frame
    diverged = sweep.trials.query("variant == 'no_nerm' and subject in ['1', '2', '3']")
    sweep.trials.loc[diverged.index, "status"] = "diverged"
    predictions = sweep.details["predictions"]
    sweep.details["predictions"] = predictions[~predictions["trial_id"].isin(diverged["trial_id"])]
    after = summarize(sweep.write(tmp_path / "after"), list(REFERENCE)).frame
    assert list(after["mean"] < before["mean"] - 1e-9) == list(~after["base"]) and set(after["n_subjects"]) == {12}


def test_the_jackknifes_interval_covers_the_true_auroc():
    rng, names, n_covered = np.random.default_rng(0), [str(number) for number in range(24)], 0
    trials = pd.DataFrame({"trial_id": names, "subject": names, "seed": 0})
    labels = {name: np.full(4, int(int(name) < 10)) for name in names}
    for _ in range(150):
        # Windows share most of their noise with their subject. The classes are one sd apart, so AUROC is 0.760.
        x = {name: labels[name] + 0.8 * rng.normal() + 0.6 * rng.normal(size=4) for name in names}
        pool = Pool(2, {name: np.stack([-own, own], axis=1) for name, own in x.items()}, labels, labels)
        ((_, row),) = describe(pool.pseudo_values(trials, "auroc").to_frame().T).iterrows()
        n_covered += row["ci_low"] <= 0.760 <= row["ci_high"]
    assert n_covered / 150 >= 0.9

"""What a summary says of sweeps that really ran: names, several folders, a search's choice and the methods."""

import re

import numpy as np
import pytest
from scipy import stats

from cate_sweep import InputError, run, summarize
from cate_sweep.report.figures.scores import _slices
from cate_sweep.report.paragraph import methods_paragraph
from tests.support import toy_space, toy_table

TABLE = toy_table(subjects=7, windows=4, signal=1.0)
LINEAR = {"method": "linear", "compile": False, "compute_dtype": "float32"}
PARAMS = {"epochs": 2, "lr": 0.05}


def sweep(folder, table=None, overrides=(), out="out", **keys):
    path = toy_space(folder, TABLE if table is None else table, **LINEAR | {"params": PARAMS} | keys)
    return run(path, out=folder / out, executor="local", overrides=dict(overrides))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("compared")


@pytest.fixture(scope="module")
def first(folder):
    return sweep(folder, out="first")


def test_folders_are_compared_as_scipy_pairs_their_subjects(folder, first):
    second = sweep(
        folder, overrides={"params.lr": 1e-4, "seeds": [1, 2], "subjects": [f"s{n}" for n in range(2, 8)]}, out="second"
    )
    summary = summarize([first.folder, second])
    ours, theirs = (each.trials().groupby("subject")["accuracy"].mean() for each in (first, second))
    differences = (theirs - ours).dropna()
    base, other = summary.frame.itertuples()
    assert (base.name, other.name, base.n_subjects) == ("first: linear", "second: linear", 6)
    assert (base.mean, other.delta) == pytest.approx((ours.drop("s1").mean(), differences.mean()))
    p = stats.permutation_test((differences,), np.mean, permutation_type="samples").pvalue
    assert other.p_holm == pytest.approx(p) and p < 1
    assert "not in every folder are left out: s1" in summary.render(width=200)


def test_folders_that_do_not_pair_are_refused(folder, first, tmp_path):
    on_other_clips = sweep(folder, protocol="within-session", params=PARAMS | {"folds": 2}, subjects="s1", out="k")
    with pytest.raises(InputError, match="test subject s1 of origin->toy on different clips"):
        summarize([first, on_other_clips])
    other_people = sweep(tmp_path, toy_table(subjects=1, windows=4, seed=5))
    with pytest.raises(InputError, match="from different datasets"):
        summarize([first, other_people])
    with pytest.raises(InputError, match="named twice"):
        summarize([first, first.folder])


def test_names_reach_the_tables_and_retrain_nothing(tmp_path):
    keys = {"subjects": "s1", "studies": {"rates": {"lr": [0.05, 0.01]}, "plain": {}}}
    before = sweep(tmp_path, **keys).trials()
    assert re.search(r"^linear +\d", summarize(tmp_path / "out").render(), re.MULTILINE)

    results = sweep(tmp_path, names={"linear": "Logistic", "lr": "Rate", "lr=1e-2": "Slow"}, **keys)
    assert results.trials().equals(before)
    summary = summarize(results)
    assert list(summary.frame["name"]) == ["Rate=0.05", "Slow", "Logistic"]
    assert list(summary.frame["config"]) == ["lr=0.05", "lr=0.01", "base"]
    for format in "table", "markdown", "latex", "html":
        assert all(name in summary.render(format) for name in ("Rate", "Slow", "Logistic"))
    assert "We evaluated Logistic" in methods_paragraph(results, summary.sweep)
    with pytest.raises(InputError, match="picked on test scores"):
        summary.render("yaml")


def test_the_chosen_config_runs_as_printed_and_the_budget_counts_no_rungs(tmp_path):
    search = {"search": "random", "budget": 4, "per_round": 4, "halving": 2, "ranges": {"lr": {"log": [1e-3, 0.1]}}}
    params = {"epochs": 4, "validation": 0.25, "optimizer": "adamw"}
    results = sweep(tmp_path, subjects=["s1", "s2"], params=params, studies={"tuned": search})
    summary = summarize(results)
    (tmp_path / "chosen.yaml").write_text(summary.render("yaml"))
    assert summary.render("yaml") in summary.render()

    trials = results.trials()
    best = trials[trials["epochs"] == 4].groupby("lr")["validation_score"].mean()
    again = run(tmp_path / "chosen.yaml", out=tmp_path / "again", executor="local").trials()
    assert best[again["lr"][0]] == best.max() and summary.chosen[0]["params"]["lr"] == again["lr"][0]
    assert set(again["trial_id"]) < set(trials["trial_id"])
    assert again["accuracy"].mean() == pytest.approx(summary.frame["mean"][0])

    assert len(trials.groupby(["lr", "epochs"])) > 4 and "tried 4 configs" in summary.render()
    text = methods_paragraph(results, summary.sweep)
    assert "a budget of 4 configs" in text and f"AdamW, a learning rate of {again['lr'][0]:g}," in text


def test_values_of_one_name_stay_two_configs(tmp_path):
    rates, params = [0.05, 0.01], PARAMS | {"validation": 0.25}
    studies = {
        "grid": {"lr": rates, "epochs": [1, 2]},
        "tuned": {"search": "random", "budget": 8, "ranges": {"lr": {"choice": rates}}},
    }
    summary = summarize(sweep(tmp_path, subjects="s1", params=params, studies=studies, names=dict.fromkeys(rates, "X")))
    assert "tried 2 configs" in summary.render()
    assert [len(curve) for curve in _slices(summary.sweep.studies[0], ["epochs"]).values()] == [2, 2]


def test_the_methods_state_the_channels_and_the_preprocessing(tmp_path):
    signals = np.random.default_rng(0).normal(size=(12, 3, 256)) * 10
    arrays = {"y": np.arange(12) % 2, "subject": np.ones(12, int), "sfreq": 128, "ch_names": ["C3", "Cz", "C4"]}
    np.savez(tmp_path / "mine.npz", x=signals, **arrays)
    space = {
        "name": "raw",
        "protocol": "within-session",
        "method": "csp_lda",
        "datasets": {"mine": {"arrays": str(tmp_path / "mine.npz")}},
        "tasks": [{"target": "mine"}],
        "params": {"folds": 2, "highpass": 8, "resample": 64, "channels": ["C3", "C4"]},
        "studies": {"band": {"lowpass": [16, 30]}},
    }
    results = run(space, out=tmp_path / "out", executor="local")
    text = methods_paragraph(results, summarize(results).sweep)
    assert "2 channels (C3, C4) of mine, recorded at 128 Hz" in text and "We trained" not in text
    assert "epoch" not in text and "scores come from" not in summarize(results, detail=True).render("markdown")
    assert "high-pass filtered at 8 Hz, low-pass filtered at 16 or 30 Hz" in text and "resampled to 64 Hz" in text

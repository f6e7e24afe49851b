import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cate_sweep.errors import InputError
from cate_sweep.report import summarize
from cate_sweep.space.published import Published
from tests.report.sweeps import COMPONENTS, made_up

CAPS = {"noise": {"noise_cap": [0.01, 0.05, 0.1, 0.2]}}
RATES = {"tune": {"lr": [0.1, 0.01, 0.001]}}
PAPER = Published(
    source="A paper, Table 3",
    study="components",
    scores={"variant=full": {"a->b": (0.9072, 0.1427)}, "Their baseline": {"a->b": 0.1234}},
)
TEXT_FORMATS = ["table", "markdown", "latex"]


def by_config(summary):
    return summary.frame.set_index("config")


def notes(summary):
    return " ".join(note for study in summary.notes.values() for note in study)


def test_numbers_equal_those_of_pandas_and_scipy(tmp_path):
    sweep = made_up(COMPONENTS | CAPS, ["a->b", "b->a"], sessions=(1, 2), seeds=(0, 1))
    sweep.trials["accuracy"] += 0.04 * (sweep.trials["variant"] == "no_wtrm")
    sweep.trials = sweep.trials.sample(frac=0.7, random_state=0)  # uneven, so that the order of averaging matters
    frame = summarize(sweep.write(tmp_path)).frame

    rows = sweep.members.merge(sweep.trials[["trial_id", "accuracy", "accuracy_best_test_epoch"]])
    means = rows.groupby(["study", "config", "task", "subject"])[["accuracy", "accuracy_best_test_epoch"]].mean()
    assert len(frame) == 16
    raw = {}
    for row in frame.itertuples():
        own, peeked = means.loc[row.study, row.config, row.task].T.to_numpy()
        assert (row.n_subjects, row.mean, row.sd) == pytest.approx((len(own), own.mean(), own.std(ddof=1)))
        assert (row.ci_low, row.ci_high) == pytest.approx(tuple(stats.ttest_1samp(own, 0).confidence_interval()))
        assert row.peeking_gain == pytest.approx((peeked - own).mean())
        paired = means.loc[row.study, row.config, row.task] - means.loc["components", "variant=full", row.task]
        paired = paired["accuracy"].dropna()
        assert (row.n_paired, row.delta) == pytest.approx((len(paired), paired.mean()))
        if not row.base:
            raw[row.Index] = stats.permutation_test((paired,), np.mean, permutation_type="samples").pvalue
    for _, p in pd.Series(raw).sort_values().groupby(frame["study"]):
        expected = (p * np.arange(6, 0, -1)).cummax().clip(upper=1)
        assert list(frame["p_holm"][p.index]) == pytest.approx(list(expected))
    assert frame["p_holm"].isna().equals(frame["base"])


def test_a_planted_effect_is_found_and_no_other(tmp_path):
    sweep = made_up(n_subjects=15)
    sweep.trials["accuracy"] += 0.08 * (sweep.trials["variant"] == "no_wtrm")
    frame = by_config(summarize(sweep.write(tmp_path)))
    assert list(frame.index[frame["p_holm"] < 0.05]) == ["variant=no_wtrm"]
    assert frame["picked_on_others"].iloc[0] == pytest.approx(frame["mean"]["variant=no_wtrm"])


def test_missing_and_diverged_trials_are_counted_and_never_scored(tmp_path):
    sweep = made_up()
    trials = sweep.trials.set_index(["variant", "subject"])
    trials.loc[("no_nerm", "2"), ["status", "accuracy"]] = "diverged", 0.0
    trials.loc["no_pretrain", "status"] = "diverged"
    sweep.trials = trials.drop([("full", "1"), ("no_nerm", "3")]).reset_index()
    summary = summarize(sweep.write(tmp_path))

    frame = by_config(summary)
    counts = frame[["n_subjects", "n_paired", "n_ok", "n_diverged", "n_planned"]]
    assert counts.to_numpy().tolist() == [[7, 7, 7, 0, 8], [6, 5, 6, 1, 8], [8, 7, 8, 0, 8], [0, 0, 0, 8, 8]]
    assert frame["mean"]["variant=no_nerm"] == pytest.approx(trials.loc["no_nerm"].drop(["2", "3"])["accuracy"].mean())
    assert frame.loc["variant=no_pretrain", ["mean", "delta", "p_holm"]].isna().all()
    line = next(line for line in summary.render().splitlines() if line.endswith(" 6/1/8"))
    assert " 6 (5) " in line and "†" in line
    assert "no result yet for 2 of 32 planned trials" in notes(summary) and "9 trials diverged" in notes(summary)


def test_a_config_that_lacks_the_hard_subjects_does_not_win(tmp_path):
    sweep = made_up()
    trials = sweep.trials
    sweep.trials = trials[(trials["variant"] != "no_nerm") | (trials["accuracy"] > 0.7)]
    summary = summarize(sweep.write(tmp_path))
    assert by_config(summary)["mean"].idxmax() == "variant=no_nerm"
    assert "variant=no_nerm" not in summary.comparisons["components"][0].tuning["a->b"].best
    assert "among those that have a score for every subject" in notes(summary)


@pytest.mark.parametrize("format", [*TEXT_FORMATS, "csv"])
def test_a_sweep_that_has_only_begun_has_its_rows_and_no_scores(tmp_path, format):
    sweep = made_up(COMPONENTS | RATES).as_search("tune", finished=False)
    sweep.trials = sweep.trials[:0]
    summary = summarize(sweep.write(tmp_path))
    assert list(summary.frame["n_planned"]) == [8] * 5 and summary.frame["mean"].isna().all()
    assert "no_wtrm" in summary.render(format).replace("\\", "") and "nan" not in summary.render(format).lower()


def test_a_tie_for_the_best_config_is_said(tmp_path):
    sweep = made_up()
    sweep.trials.loc[sweep.trials["variant"].isin(["no_nerm", "no_wtrm"]), "accuracy"] = 1.0
    assert "no_nerm (2 tie)" in summarize(sweep.write(tmp_path)).render()


def test_parts_and_merged_files_give_one_summary(tmp_path):
    sweep = made_up().with_details()
    running, merged = (summarize(sweep.write(tmp_path / str(merge), merge)) for merge in (False, True))
    pd.testing.assert_frame_equal(running.frame, merged.frame)


def test_one_subject_has_a_mean_and_a_difference_only(tmp_path):
    sweep = made_up(n_subjects=1, sessions=(None,), seeds=(0, 1, 2))
    summary = summarize(sweep.write(tmp_path))
    means = sweep.trials.groupby("variant", sort=False)["accuracy"].mean()
    assert list(summary.frame["delta"]) == pytest.approx(list(means - means["full"]))
    assert summary.frame[["sd", "ci_low", "ci_high", "p_holm", "picked_on_others"]].isna().all(axis=None)
    assert "One subject" in notes(summary)


def test_too_few_subjects_for_any_finding_is_said(tmp_path):
    assert "no difference can reach" in notes(summarize(made_up(n_subjects=6).write(tmp_path / "6")))
    assert "no difference can reach" not in notes(summarize(made_up(n_subjects=7).write(tmp_path / "7")))


def test_an_undefined_metric_is_left_out_and_not_zero(tmp_path):
    sweep = made_up({"base": {}})
    sweep.trials.loc[:2, "auroc"] = None
    summary = summarize(sweep.write(tmp_path), ["accuracy", "auroc"])
    frame = summary.frame.set_index("metric")
    assert list(frame["n_subjects"]) == [8, 5] and list(frame["chance"]) == [1 / 3, 0.5]
    assert frame["mean"]["auroc"] == pytest.approx(sweep.trials["auroc"][3:].mean())
    assert "AUROC is undefined for the test set of 3 trials" in notes(summary)


def test_the_base_config_may_lie_in_another_study_or_in_none(tmp_path):
    results = made_up(COMPONENTS | RATES).write(tmp_path / "other")
    whole, one = summarize(results), summarize(results, study="tune")
    assert list(one.frame["delta"]) == pytest.approx(list(one.frame["mean"] - whole.frame["mean"][0]))
    assert "variant=full, in the study components" in notes(one)

    alone = summarize(made_up(RATES).write(tmp_path / "none"))
    assert alone.frame[["delta", "p_holm"]].isna().all(axis=None) and "delta" not in alone.render()


@pytest.mark.parametrize("per_subject", [False, True])
def test_a_search_shows_the_test_score_of_its_choice_only(tmp_path, per_subject):
    sweep = made_up(RATES, ["a->b", "b->a"], sessions=(None,)).as_search("tune", per_subject=per_subject)
    chosen = sweep.trials["trial_id"].isin(sweep.members.query("chosen")["trial_id"])
    before = summarize(sweep.write(tmp_path / "before"))
    expected = sweep.trials[chosen].groupby("task")["accuracy"].mean()
    assert list(before.frame["mean"]) == pytest.approx(list(expected))
    for label in sweep.members.query("chosen")["config"].unique():
        assert label in before.render() and label in before.render("csv")

    sweep.trials.loc[~chosen, ["accuracy", "accuracy_best_test_epoch"]] = 1.0
    after = summarize(sweep.write(tmp_path / "after"))
    assert [after.render(format) for format in ("table", "csv")] == [before.render(), before.render("csv")]


def test_an_unfinished_search_has_no_headline(tmp_path):
    sweep = made_up(RATES).as_search("tune", per_subject=True)
    sweep.members["chosen"] &= sweep.members["subject"] < "4"
    partly = summarize(sweep.write(tmp_path / "partly"))
    assert partly.frame[["n_subjects", "n_planned"]].to_numpy().tolist() == [[3, 8]] and "†" in partly.render()
    sweep.members["chosen"] = False
    summary = summarize(sweep.write(tmp_path / "not"))
    assert summary.frame["mean"].isna().all() and "has not finished" in notes(summary)


def test_caps_that_never_bound_are_one_experiment(tmp_path):
    sweep = made_up({"noise": CAPS["noise"] | {"variant": ["full", "no_nerm", "no_pretrain"]}}, ["a->b", "b->a"])
    trials = sweep.trials
    trials["noise_cap_bound"] = np.where((trials["noise_cap"] < 0.05) & (trials["variant"] == "full"), 0.9, 0)
    trials.loc[trials.query("noise_cap == 0.05 and task == 'b->a' and subject == '1'").index, "noise_cap_bound"] = 0.01
    trials.loc[trials["variant"] == "no_pretrain", "noise_cap_bound"] = None
    assert [note for note in summarize(sweep.write(tmp_path)).notes["noise"] if "same experiment" in note] == [
        "noise_cap 0.05, 0.1 and 0.2 (with variant=full) were the same experiment on a->b: the cap never bound.",
        "noise_cap 0.1 and 0.2 (with variant=full) were the same experiment on b->a: the cap never bound.",
    ]


def test_configs_that_share_their_trials_are_one_experiment(tmp_path):
    sweep = made_up(RATES)
    assert "same experiment" not in notes(summarize(sweep.write(tmp_path / "apart")))
    members = sweep.members
    members.loc[members["config"] == "lr=0.001", "trial_id"] = list(members.query("config == 'lr=0.1'")["trial_id"])
    assert "lr=0.1 and lr=0.001 are the same experiment" in notes(summarize(sweep.write(tmp_path / "alike")))


def test_cuts_and_access_to_the_test_data_are_named(tmp_path):
    sweep = made_up(tasks=["a->b", "b->a"])
    sweep.trials["cut_in_recording"] = sweep.trials["task"] == "b->a"
    sweep.trials.loc[sweep.trials["variant"] == "no_wtrm", "target_access"] = "unlabelled-test"
    said = notes(summarize(sweep.write(tmp_path)))
    assert "On b->a, the split was cut inside a recording" in said
    assert "the test data, without labels (variant=no_wtrm)" in said


@pytest.mark.parametrize("format", TEXT_FORMATS)
def test_published_figures_stand_beside_real_data_only(tmp_path, format):
    sweep = made_up(published=[PAPER])
    results = sweep.write(tmp_path / "real")
    real = summarize(results).render(format)
    assert all(text in real for text in ("A paper, Table 3", "90.72", "14.27", "Their baseline", "12.34"))
    assert "SIMULATED" not in real and "90.72" not in summarize(results, "f1").render(format)

    sweep.trials.loc[0, "simulated"] = True
    summary = summarize(sweep.write(tmp_path / "simulated"))
    assert "A paper" not in summary.render(format) and "90.72" not in summary.render(format)
    assert summary.render(format).count("SIMULATED") >= 4 and summary.frame["simulated"].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["acuracy"]}, "Did you mean 'accuracy'"),
        ({"metrics": ["accuracy_best_test_epoch"]}, "no metric 'accuracy_best_test_epoch'"),
        ({"study": "component"}, "Did you mean 'components'"),
    ],
)
def test_a_wrong_name_is_explained(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        summarize(made_up().write(tmp_path), **options)


def test_a_search_that_has_proposed_nothing_yet_has_no_rows(tmp_path):
    sweep = made_up(COMPONENTS | RATES).as_search("tune", finished=False)
    sweep.manifest.studies[1].configs = {}
    sweep.members = sweep.members[sweep.members["study"] != "tune"]
    summary = summarize(sweep.write(tmp_path))
    assert set(summary.frame["study"]) == {"components"} and "The search has tried 0 configs" in summary.render()
    assert summary.render("csv").count("\n") == 5

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cate_sweep.errors import InputError
from cate_sweep.report import summarize
from cate_sweep.space.published import Published
from cate_sweep.store.notes import encode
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
    sweep = made_up(COMPONENTS | CAPS, ["a->b", "b->a"], sessions=(1, 2), seeds=(0, 1), folds=(1, 2))
    sweep.trials["accuracy"] += 0.04 * (sweep.trials["variant"] == "no_wtrm")
    # The second session has fewer folds, so that the order of averaging matters.
    sweep.trials, sweep.members = (each.query("session == 1 or fold == 1") for each in (sweep.trials, sweep.members))
    frame = summarize(sweep.write(tmp_path)).frame

    rows = sweep.members.merge(sweep.trials[["trial_id", "accuracy", "accuracy_best_test_epoch"]])
    keys = ["study", "config", "task", "subject"]
    means = rows.groupby([*keys, "session"])[["accuracy", "accuracy_best_test_epoch"]].mean().groupby(keys).mean()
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


def test_missing_trials_narrow_every_row_and_diverged_ones_score_lowest(tmp_path):
    sweep = made_up()
    trials = sweep.trials.set_index(["variant", "subject"])
    trials.loc[("no_nerm", "2"), ["status", "accuracy"]] = "diverged", 1.0
    trials.loc["no_pretrain", "status"] = "diverged"
    sweep.trials = trials.drop([("full", "1"), ("no_nerm", "3")]).reset_index()
    summary = summarize(sweep.write(tmp_path), detail=True)

    frame = by_config(summary)
    counts = frame[["n_subjects", "n_paired", "n_ok", "n_diverged", "n_planned"]]
    assert counts.to_numpy().tolist() == [[6, 6, 7, 0, 8], [6, 6, 6, 1, 8], [6, 6, 8, 0, 8], [0, 0, 0, 8, 8]]
    assert frame["mean"]["variant=no_nerm"] == pytest.approx(trials.loc["no_nerm", "accuracy"]["4":].sum() / 6)
    assert frame["mean"]["variant=no_wtrm"] == pytest.approx(trials.loc["no_wtrm", "accuracy"].drop(["1", "3"]).mean())
    assert frame.loc["variant=no_pretrain", ["mean", "delta", "p_holm"]].isna().all()
    line = next(line for line in summary.render().splitlines() if line.endswith(" 6/1/8"))
    assert " 6 " in line and "†" in line
    assert "no result yet for 2 of 32 planned trials" in notes(summary) and "9 trials diverged" in notes(summary)


@pytest.mark.parametrize("metric", ["accuracy", "kappa"])
@pytest.mark.parametrize("status", ["diverged", "missing"])
def test_a_config_gains_nothing_from_lacking_the_hard_subjects(tmp_path, status, metric):
    sweep = made_up(seeds=(0, 1))
    trials = sweep.trials
    trials[metric] = (trials["subject"].astype(int) + trials["seed"]) / 10 - (0.5 if metric == "kappa" else 0)
    is_hard = (trials["variant"] == "no_nerm") & (trials["subject"].astype(int) + trials["seed"] < 5)
    sweep.trials = trials.assign(status=trials["status"].mask(is_hard, status)).query("status != 'missing'")
    summary = summarize(sweep.write(tmp_path), metric)
    full, lacking = (by_config(summary).loc[f"variant={name}"] for name in ("full", "no_nerm"))
    assert lacking["n_subjects"] == full["n_subjects"]
    assert lacking["delta"] == pytest.approx(lacking["mean"] - full["mean"])
    assert lacking["mean"] < full["mean"] if status == "diverged" else lacking["mean"] == full["mean"]
    assert ("all rows cover the same subjects" in notes(summary)) == (status == "missing")


def test_intervals_stay_within_the_metrics_range(tmp_path):
    sweep = made_up(n_subjects=3)
    sweep.trials["accuracy"] = sweep.trials["kappa"] = np.where(sweep.trials["subject"] == "1", 0.0, 1.0)
    frame = (
        summarize(sweep.write(tmp_path), ["accuracy", "kappa"]).frame.groupby("metric")[["ci_low", "ci_high"]].first()
    )
    assert frame.to_numpy() == pytest.approx(np.array([[0, 1], [2 / 3 - stats.t.ppf(0.975, 2) / 3, 1]]))


@pytest.mark.parametrize("format", TEXT_FORMATS)
@pytest.mark.parametrize(("detail", "decimals", "times"), [(False, 1, 1), (True, 2, 2)])
def test_every_score_from_a_cut_recording_is_marked(tmp_path, format, detail, decimals, times):
    sweep = made_up(tasks=["a->b", "b->a"])
    sweep.trials["cut_in_recording"] = sweep.trials["task"] == "b->a"
    summary = summarize(sweep.write(tmp_path), detail=detail)
    text = summary.render(format, width=200).replace(r"$^\ddagger$", "‡").replace(r"$\pm$", "±")
    for row in summary.frame.itertuples():
        score = f"{100 * row.mean:.{decimals}f} ± {100 * row.sd:.{decimals}f}"
        assert row.cut_in_recording == (row.task == "b->a")
        assert (text.count(score), text.count(f"{score}‡")) == (times, times if row.cut_in_recording else 0)
    n_keys = 3 if detail and format != "table" else 1  # a terminal has one key, and a table to paste has its own
    assert text.count("‡ Split inside a recording") == n_keys and ",cut_in_recording," in summary.render("csv")


def test_shuffled_labels_stand_beside_the_real_scores_as_measured_chance(tmp_path):
    sweep = made_up(COMPONENTS | {"control": {"shuffled_labels": [True]}})
    is_control = sweep.trials["shuffled_labels"].eq(True)
    sweep.trials.loc[is_control, "accuracy"] = 0.3456
    summary = summarize(sweep.write(tmp_path))
    for section in summary.document.sections:
        assert ["Measured chance (shuffled labels)", "34.6 ± 0.0"] in section.tables[0].groups[-1].rows
    assert list(summary.frame["measured_chance"]) == pytest.approx([0.3456] * 5)
    assert list(summary.frame["shuffled_labels"]) == [False] * 4 + [True]


def test_average_precision_has_its_own_chance_and_auprc_is_called_macro(tmp_path):
    sweep = made_up(classes=["nontarget", "target"])
    sweep.trials["majority_share"] = 0.84
    summary = summarize(sweep.write(tmp_path), ["average_precision", "auprc"])
    assert list(summary.frame.groupby("metric")["chance"].first()) == pytest.approx([0.5, 0.16])
    assert summary.render().count("AUPRC") == summary.render().count("Macro AUPRC") > 0
    assert "averages over all classes" in summary.caveats()


def test_notes_of_tasks_and_methods_are_shown(tmp_path):
    sweep = made_up()
    sweep.manifest.tasks[0].notes = ["b: sessions 2, 3 are not used."]
    sweep.trials["method_notes"] = np.where(sweep.trials["variant"] == "full", encode([("It saturated.", None)]), None)
    sweep.trials["n_channels"] = np.where(sweep.trials["variant"] == "no_pretrain", 64, 3)
    said = notes(summarize(sweep.write(tmp_path)))
    assert all(text in said for text in ("2, 3 are not used", "variant=full: It saturated.", "64 for variant=no_pre"))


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
    assert "no_nerm (2 tie)" in summarize(sweep.write(tmp_path), detail=True).render()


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
    assert list(alone.frame["delta"]) == pytest.approx(list(alone.frame["mean"] - alone.frame["mean"][0]))
    single = summarize(made_up({"tune": {"lr": [0.1]}}).write(tmp_path / "single"))
    assert single.frame[["delta", "p_holm"]].isna().all(axis=None) and "delta" not in single.render()


@pytest.mark.parametrize("per_subject", [False, True])
def test_a_search_shows_the_test_score_of_its_choice_only(tmp_path, per_subject):
    sweep = made_up(RATES, ["a->b", "b->a"], sessions=(None,)).as_search("tune", per_subject=per_subject)
    chosen = sweep.trials["trial_id"].isin(sweep.members.query("chosen")["trial_id"])
    before = summarize(sweep.write(tmp_path / "before"), detail=True)
    expected = sweep.trials[chosen].groupby("task")["accuracy"].mean()
    assert list(before.frame["mean"]) == pytest.approx(list(expected))
    for label in sweep.members.query("chosen")["config"].unique():
        assert label in before.render() and label in before.render("csv")

    sweep.trials.loc[~chosen, ["accuracy", "accuracy_best_test_epoch"]] = 1.0
    after = summarize(sweep.write(tmp_path / "after"), detail=True)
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
    assert [note for note in summarize(sweep.write(tmp_path)).notes["noise"] if "equivalent" in note] == [
        "noise_cap 0.05, 0.1 and 0.2 (with variant=full) were equivalent on a->b: the cap never bound.",
        "noise_cap 0.1 and 0.2 (with variant=full) were equivalent on b->a: the cap never bound.",
    ]


def test_configs_that_share_their_trials_are_one_experiment(tmp_path):
    sweep = made_up(RATES)
    assert "equivalent" not in notes(summarize(sweep.write(tmp_path / "apart")))
    members = sweep.members
    members.loc[members["config"] == "lr=0.001", "trial_id"] = list(members.query("config == 'lr=0.1'")["trial_id"])
    assert "lr=0.1 and lr=0.001 are equivalent configs" in notes(summarize(sweep.write(tmp_path / "alike")))


def test_cuts_and_access_to_the_test_data_are_named(tmp_path):
    sweep = made_up(tasks=["a->b", "b->a"])
    sweep.trials["cut_in_recording"] = sweep.trials["task"] == "b->a"
    sweep.trials.loc[sweep.trials["variant"] == "no_wtrm", "target_access"] = "unlabelled-test"
    said = notes(summarize(sweep.write(tmp_path)))
    assert "On b->a, the split was cut inside a recording" in said
    assert "test data too, without its labels (variant=no_wtrm)" in said


@pytest.mark.parametrize("format", TEXT_FORMATS)
def test_published_figures_stand_beside_real_data_only(tmp_path, format):
    sweep = made_up(published=[PAPER])
    results = sweep.write(tmp_path / "real")
    real = summarize(results, detail=True).render(format).replace("\\\\", " ")  # LaTeX breaks a long title
    assert all(text in real for text in ("A paper, Table 3", "90.72", "14.27", "Their baseline", "12.34"))
    assert "SIMULATED" not in real and "90.7" not in summarize(results, "f1").render(format)

    sweep.trials.loc[0, "simulated"] = True
    summary = summarize(sweep.write(tmp_path / "simulated"), detail=True)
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


@pytest.mark.parametrize("studies", [{"s": {"lr": [0.3, 0.2]}}, {"s": {"calibration_clips": [0, 2]}, "whole": {}}])
def test_a_grid_without_a_base_on_its_test_data_is_compared_with_its_first_config(tmp_path, studies):
    summary = summarize(made_up(studies).write(tmp_path), study="s")
    first, second = summary.frame.itertuples()
    assert (first.base, first.delta, second.base) == (True, 0, False) and 0 < second.p_holm <= 1
    assert second.delta == pytest.approx(second.mean - first.mean)
    assert "the study's first" in notes(summary)

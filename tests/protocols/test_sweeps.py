"""The protocols through the plan, the engine, the store and the summary."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import cate_sweep
from cate_sweep import InputError
from cate_sweep.protocols import PROTOCOLS
from cate_sweep.report.figures import scores
from cate_sweep.report.paragraph import methods_paragraph
from tests.protocols.toy import OddPairs
from tests.support import COLUMNS, TINY, plan_of, toy_space, toy_table, train

LINEAR = {"method": "linear", "tasks": [{"target": "toy"}], "params": {"epochs": 10, "lr": 0.05}, "compile": False}
SOURCE_ONLY = """
from cate_sweep import Method, Stage
from cate_sweep.methods.linear import Logistic

class SourceOnly(Method):
    def stages(self, context):
        return [Stage("train", Logistic, 10, 32, data="source", labelled=True, lr=0.05)]
"""


def sweep(folder, table, protocol, overrides=None, **keys):
    path = toy_space(folder, table, protocol=protocol, compute_dtype="float32", **LINEAR | keys)
    return cate_sweep.run(path, out=folder / "out", executor="local", overrides=overrides or {})


def test_a_protocol_is_one_file_and_one_line(tmp_path, monkeypatch):
    monkeypatch.setitem(PROTOCOLS, "odd-pairs", OddPairs)
    results = sweep(tmp_path, toy_table(clips=8, signal=2), "odd-pairs", studies={"size": {"group": [2, 4]}})
    tested = results.predictions().merge(results.trials()[["trial_id", "group"]]).groupby("group")["clip"].unique()
    assert tested.map(list).to_dict() == {2: [3, 4, 7, 8], 4: [5, 6, 7, 8]}
    summary = cate_sweep.summarize(results)
    assert (summary.frame["mean"] > 0.9).all() and "(odd-pairs)" in summary.render()
    paragraph = methods_paragraph(results, summary.sweep)
    assert OddPairs.description in paragraph and "a group had 2 or 4 clips" in paragraph


def test_a_folds_subjects_share_a_model_and_have_their_own_rows(tmp_path):
    table = toy_table(subjects=7, signal=0.3).drop(index=[0, 1, 50])  # subjects of different sizes
    results = sweep(tmp_path, table, "cross-subject", {"params.folds": 3})
    assert len(plan_of(tmp_path / "space.yaml", "params.folds=3").stage_runs) == 3
    trials, predictions = results.trials(), results.predictions()
    assert trials["fold"].tolist() == [1, 1, 1, 2, 2, 3, 3] and trials["accuracy"].nunique() > 3
    for row in trials.itertuples():
        own = predictions[predictions["trial_id"] == row.trial_id]
        assert own["label"].tolist() == table["label"][table["subject"] == row.subject].tolist()
        assert row.accuracy == pytest.approx(metrics.accuracy_score(own["label"], own["predicted"]))
        assert row.auroc == pytest.approx(metrics.roc_auc_score(own["label"], np.stack(own["probabilities"])[:, 1]))
        assert row.n_test == len(own) and row.accuracy_best_test_epoch >= row.accuracy
    assert cate_sweep.export(results, tmp_path / "model.safetensors", subject="s2").exists()  # checks its predictions


def test_a_calibration_curve_trains_on_the_other_subjects_once(tmp_path):
    table = toy_table(subjects=4, clips=12, signal=0)
    own_patterns = np.linalg.svd(np.random.default_rng(0).normal(size=(12, 12)))[0][table["subject"].str[1].astype(int)]
    table[COLUMNS] += 5 * own_patterns * np.where(table["label"] == "a", 1, -1)[:, None]  # no other subject has it
    keys = {"method": "coral", "params": {"epochs": 3, "width_factor": 0.125}, "subjects": ["s1", "s2"]}
    results = sweep(tmp_path, table, "leave-one-subject-out", studies={"c": {"calibration_clips": [0, 1, 4]}}, **keys)
    names = [each.stage.name for each in plan_of(tmp_path / "space.yaml").stage_runs.values()]
    assert sorted(names) == ["calibration"] * 4 + ["train"] * 2

    trials = results.trials().groupby("calibration_clips")
    assert trials["accuracy"].mean()[0] < 0.8 < 0.9 < trials["accuracy"].mean()[4]
    assert trials["target_access"].first().tolist() == ["none", "labelled-train", "labelled-train"]
    assert trials["n_train"].first().tolist() == [192, 208, 256] and trials["validation_score"].mean().nunique() == 1
    assert set(results.predictions()["clip"]) == {9, 10, 11, 12}

    summary = cate_sweep.summarize(results)
    line, _chance = next(scores.curves(summary.sweep.studies[0], summary.comparisons["c"][0])).figure.axes[0].lines
    assert line.get_xydata() == pytest.approx((100 * trials["accuracy"].mean()).reset_index().to_numpy())
    assert cate_sweep.export(
        results, tmp_path / "model.safetensors", subject="s1", config="calibration_clips=4"
    ).exists()


def test_shuffled_labels_measure_chance_where_there_is_a_signal(tmp_path):
    table = toy_table(subjects=6, clips=20, windows=2)
    results = sweep(tmp_path, table, "within-session", studies={"control": {"shuffled_labels": [False, True]}})
    real, control = cate_sweep.summarize(results).frame.itertuples()
    assert real.mean > 0.9 and real.measured_chance == control.mean == pytest.approx(0.5, abs=0.12)
    with pytest.raises(InputError, match="Add --fold"):
        cate_sweep.export(results, tmp_path / "model.safetensors", subject="s1", config=real.config)
    assert cate_sweep.export(results, tmp_path / "model.safetensors", subject="s1", config=real.config, fold=2).exists()


def test_noise_from_patients_and_controls_scores_at_chance_however_they_are_numbered(tmp_path):
    subject = np.repeat(np.arange(30), 20)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 12)), columns=COLUMNS)
    table["label"] = np.where(subject < 15, "patient", "control")
    found = []
    for name, ids in ("sorted", subject), ("mixed", subject % 15 * 2 + subject // 15):
        results = sweep(tmp_path / name, table.assign(subject=ids), "leave-one-subject-out")
        found.append(cate_sweep.summarize(results, ["accuracy", "auroc"]).frame["mean"].tolist())
    assert np.array(found) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(("select_by", "metric"), [("auto", "balanced_accuracy"), ("auroc", "auroc")])
def test_the_epoch_is_chosen_by_the_metric_on_validation_data(tmp_path, select_by, metric):
    table = toy_table(subjects=1, clips=60, windows=2, signal=0.3).query("label == 'a' or clip % 8 == 0")
    params = {"validation": 0.4, "epoch_selection": "validation", "select_by": select_by, "epochs": 8, "lr": 0.1}
    path = toy_space(tmp_path, table, protocol="within-session", **LINEAR | {"params": params})
    trial = next(iter(plan_of(path).trials.values()))
    finished, y = train(trial.last), trial.split.labels(trial.split.validation)
    x = trial.split.samples()[1][np.arange(len(y))].reshape(len(y), -1)
    logit = np.diff(x @ finished.weights["head.weight"].T + finished.weights["head.bias"])[:, 0]
    expected = metrics.roc_auc_score(y, logit) if metric == "auroc" else metrics.balanced_accuracy_score(y, logit > 0)
    assert trial.split.select_by == metric
    assert finished.columns["validation_score"] == pytest.approx(expected) == finished.history["validation_score"].max()


@pytest.mark.parametrize("protocol", ["within-session", "cross-session", "cross-subject", "leave-one-subject-out"])
def test_no_search_sees_the_test_clips_of_the_rows_that_it_chooses_for(tmp_path, protocol):
    search = {"search": "random", "budget": 4, "ranges": {"lr": {"log": [1e-4, 1e-1]}}}
    keys = LINEAR | {"params": {"validation": 0.25}, "studies": {"s": search}}
    path = toy_space(tmp_path, toy_table(subjects=6, sessions=3, clips=10, windows=1), protocol=protocol, **keys)

    def choices(changed_rows):
        """Each split's chosen rate, when only the trials that read the changed rows prefer a higher one."""
        plan = plan_of(path)
        reads = {
            id: np.isin(np.concatenate(each.split.parts[:2]), changed_rows).any() for id, each in plan.trials.items()
        }
        plan.advance(
            {id: 0.5 + each.config.method.lr * (5 if reads[id] else -1e-3) for id, each in plan.trials.items()}
        )
        chosen = plan.stored().members.to_pandas().query("chosen")["trial_id"]
        return {plan.trials[id].split.fingerprint: plan.trials[id].config.method.lr for id in chosen}

    split = next(iter(plan_of(path).trials.values())).split
    before, after = choices([]), choices(split.test)
    assert before[split.fingerprint] == after[split.fingerprint] and before != after


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_cate_plans_under_every_protocol_and_pretrains_once(tmp_path, protocol):
    plan = plan_of(toy_space(tmp_path, toy_table(subjects=5, sessions=2), protocol=protocol))
    assert [each.stage.name for each in plan.stage_runs.values()].count("pretrain") == 1
    assert train(next(iter(plan.trials.values())).last).columns["accuracy"] > 0.5


def test_only_a_config_that_reads_the_source_is_narrowed_to_it(tmp_path):
    path = toy_space(tmp_path, toy_table(sessions=3), method=["cate", "linear"], params=TINY)
    toy_table(seed=1).drop(columns=COLUMNS[:4]).to_csv(tmp_path / "origin.csv", index=False)
    plan = plan_of(path)
    channels = {trial.config.method_name: len(trial.split.view.channels) for trial in plan.trials.values()}
    assert channels == {"cate": 2, "linear": 3}
    notes = " ".join(plan.stored().manifest.tasks[0].notes)
    assert "only 2 of its 3 channels" in notes and "sessions 2, 3" in notes


def test_a_stage_that_asks_gets_the_sources_labels(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE_ONLY)
    path = toy_space(tmp_path, method="mine.py:SourceOnly", params={})
    source, found = toy_table(seed=1), []
    for labels in {}, {"a": "b", "b": "a"}:
        source.replace({"label": labels}).to_csv(tmp_path / "origin.csv", index=False)
        trials = list(plan_of(path).trials.values())
        found.append((trials[0].id, train(trials[0].last).columns["accuracy"]))
        assert len({trial.last.id for trial in trials}) == 3
    assert found[0][0] != found[1][0] and found[0][1] > 0.9 and found[1][1] < 0.1
    source.replace({"label": {"a": "c"}}).to_csv(tmp_path / "origin.csv", index=False)
    with pytest.raises(InputError, match="origin has no class 'a'"):
        plan_of(path)


def test_named_sessions_are_stored_beside_numbered_ones(tmp_path):
    table = toy_table(subjects=2, sessions=2)
    keys = {"tasks": [{"target": "toy"}, {"target": "origin"}], "params": {"epochs": 1, "folds": 2}}
    sweep(tmp_path, table, "within-session", **keys)
    results = sweep(tmp_path, table.replace({"session": {1: "pre", 2: "post"}}), "within-session", **keys)
    for rows in results.trials(), results.predictions(), results.plan.members.to_pandas():
        assert set(rows["session"]) == {"1", "pre", "post"}
    assert cate_sweep.summarize(results).frame["n_scored"].tolist() == [8, 6]

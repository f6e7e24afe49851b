"""The commands as users call them, through real Ray."""

import shutil
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from cate_sweep import InputError, Results, export, predict
from tests.support import COLUMNS, TINY, cli, toy_space, toy_table

SPACES = Path(__file__).parents[2] / "search_spaces"
OWN = "my_method.py:MyMethod"


def run(*arguments, status=0, **options):
    done = cli(*arguments, **options)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """One run from outside the checkout, with CATE, the docs' own method, a divergence and a search."""
    folder = tmp_path_factory.mktemp("study")
    run("init", cwd=folder)
    studies = {
        "components": {"variant": ["full", "no_wtrm", "no_pretrain"], "lr": [0.01, 1e30]},
        "own": {"method": [OWN], "drop_channels": [0, 0.1, 0.3]},
        "tuned": {"search": "tpe", "budget": 4, "per_round": 2, "halving": 2, "ranges": {"lr": {"log": [1e-3, 0.1]}}},
    }
    space = toy_space(folder / "search_spaces", studies=studies, params=TINY | {"validation": 0.25})
    assert run("run", space, "--executor", "ray", cwd=folder).stdout == ""
    return folder / "results" / "toy"


def read(sweep, kind):
    return pd.read_parquet(sweep / f"{kind}.parquet")


def test_each_trial_has_one_row_with_typed_parameters(sweep):
    trials = read(sweep, "trials")
    assert trials.trial_id.is_unique and set(trials.trial_id) == set(read(sweep, "plan").trial_id)
    assert trials.groupby(trials.studies.str[0]).size()[["components", "own"]].tolist() == [18, 9]
    assert (trials.lr.dtype, trials.epochs.dtype) == (float, int)
    assert trials[trials.method == OWN].noise_cap.isna().all()
    assert set(trials.target_access) == {"labelled-train"} and not trials.simulated.any()
    assert (trials[trials.method == OWN].stack_size > 1).all()


def test_a_diverged_trial_has_a_row_and_no_score(sweep):
    trials = read(sweep, "trials")
    assert ((trials.status == "diverged") == (trials.lr == 1e30)).all()
    assert (trials.accuracy.isna() == (trials.lr == 1e30)).all()


def test_scores_are_those_of_the_stored_predictions(sweep):
    trials = read(sweep, "trials").query("status == 'ok'").set_index("trial_id")
    predictions = read(sweep, "predictions").groupby("trial_id")
    assert set(predictions.groups) == set(trials.index)
    for trial_id, rows in predictions:
        trial, probabilities = trials.loc[trial_id], np.stack(rows.probabilities)
        assert len(rows) == trial.n_test and set(rows["clip"]) == {5, 6}
        assert (trial.classes[probabilities.argmax(1)] == rows.predicted).all()
        assert trial.accuracy == metrics.accuracy_score(rows.label, rows.predicted) <= trial.accuracy_best_test_epoch
        assert trial.auroc == pytest.approx(metrics.roc_auc_score(pd.get_dummies(rows.label), probabilities))


def test_epochs_cover_each_stage(sweep):
    trial_id = read(sweep, "trials").query("variant == 'no_wtrm' and status == 'ok'").trial_id.iloc[0]
    epochs = read(sweep, "epochs").query(f"trial_id == '{trial_id}'")
    assert epochs.groupby("stage").epoch.agg(list).to_dict() == {"pretrain": [1, 2], "finetune": [1, 2, 3]}


def test_the_resolved_space_runs_again_with_nothing_to_do(sweep):
    before = read(sweep, "trials")
    assert "Nothing was left to train" in run("run", sweep / "sweep.yaml", "--out", sweep).stderr
    pd.testing.assert_frame_equal(read(sweep, "trials"), before)


def test_the_summary_averages_the_rows(sweep):
    table = pd.read_csv(StringIO(run("summarize", "--format", "csv", cwd=sweep.parents[1]).stdout))
    own = read(sweep, "trials").groupby("drop_channels").accuracy.mean()
    np.testing.assert_allclose(table[table.study == "own"]["mean"], own)


@pytest.mark.parametrize(
    "selection",
    [
        {"study": "components", "config": "variant=full, lr=0.01"},
        {"study": "tuned"},
        {"config": f"method={OWN}, drop_channels=0.1"},
    ],
    ids=["cate", "search", "own"],
)
def test_an_exported_model_reproduces_its_predictions(sweep, tmp_path, selection):
    model = tmp_path / "model.safetensors"
    export(sweep, model, subject="s2", **selection)
    members = read(sweep, "plan").query(" and ".join(f"{key} == '{value}'" for key, value in selection.items()))
    (trial_id,) = members[(members.subject == "s2") & (members.chosen | (members.study != "tuned"))].trial_id
    stored = read(sweep, "predictions").query(f"trial_id == '{trial_id}'")
    toy_table().query("subject == 's2' and clip > 4")[COLUMNS[::-1]].to_csv(tmp_path / "new.csv", index=False)

    own = f"{sweep.parents[1] / 'search_spaces' / OWN}" if OWN in selection.get("config", "") else None
    found = predict(model, tmp_path / "new.csv", method=own)
    np.testing.assert_allclose(found[["p_a", "p_b"]], np.stack(stored.probabilities), atol=1e-5)
    assert found.predicted.tolist() == stored.predicted.tolist()
    if own:
        with pytest.raises(InputError, match="add --method"):
            predict(model, tmp_path / "new.csv")


def test_export_asks_for_what_tells_trials_apart(sweep, tmp_path):
    assert "Add --config, one of: 'method=" in run("export", sweep, "--study", "own", status=2, cwd=tmp_path).stderr
    with pytest.raises(InputError, match="diverged"):
        export(sweep, tmp_path / "model", config="variant=full, lr=1e+30", subject="s1")


def test_bad_input_ends_with_status_2_and_writes_nothing(tmp_path):
    error = run("run", SPACES / "ablation.yaml", status=2, cwd=tmp_path).stderr
    assert "--data DIR" in error and "--demo" in error and not list(tmp_path.iterdir())


def test_init_keeps_a_users_edits(tmp_path):
    (tmp_path / "search_spaces").mkdir()
    (tmp_path / "search_spaces" / "ablation.yaml").write_text("mine")
    run("init", tmp_path)
    assert (tmp_path / "search_spaces" / "ablation.yaml").read_text() == "mine"
    assert {"gpu.yaml", "slurm.sbatch"} <= {path.name for path in (tmp_path / "cluster").iterdir()}


def test_on_real_eeg_cate_learns_and_its_export_labels_a_recording(real_eeg, tmp_path):
    (tmp_path / "search_spaces").mkdir()
    (tmp_path / "data").symlink_to(real_eeg)
    # Within a subject, this data scores highly enough to show that CATE learns, though not that it decodes.
    within = "--set", "protocol=cross-corpus", "--set", "params.allow_cut_in_recording=true"
    run("run", shutil.copy(SPACES / "own_data.yaml", tmp_path / "search_spaces"), *within, cwd=tmp_path)
    trials = Results(tmp_path / "results").trials()
    assert len(trials) == 64 and trials.cut_in_recording.all()
    assert trials[trials.variant == "full"].accuracy.mean() >= 0.85

    first = pd.read_csv(real_eeg / "eegmat" / "recordings.csv", dtype=str).iloc[0]
    run("export", "--config", "variant=full", "--subject", first.subject, cwd=tmp_path)
    found = pd.read_csv(
        StringIO(run("predict", "model.safetensors", real_eeg / "eegmat" / first.file, cwd=tmp_path).stdout)
    )
    trial_id = trials[(trials.variant == "full") & (trials.subject == first.subject)].trial_id.item()
    stored = Results(tmp_path / "results").predictions().query(f"trial_id == '{trial_id}' and label == '{first.label}'")
    np.testing.assert_allclose(found.filter(like="p_").iloc[stored.window], np.stack(stored.probabilities), atol=1e-4)

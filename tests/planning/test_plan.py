"""What is planned, and what does and does not change a trial's identity."""

from pathlib import Path

import pytest

from cate_sweep import dry_run
from cate_sweep.execution.hardware import Capacity
from cate_sweep.execution.packing import Packer
from tests.support import COLUMNS, plan_of, toy_space, toy_table

SPACES = Path(__file__).parents[2] / "search_spaces"
ON_REAL_DATA = ("own_data", "kalunga", "kalunga_cate")


def stage_ids(plan, name):
    return {stage_run.id for stage_run in plan.stage_runs.values() if stage_run.stage.name == name}


def test_the_ablation_has_20_configs_and_55_pretrainings():
    assert "720 trials and 55 pre-trainings" in dry_run(SPACES / "ablation.yaml", demo=True)  # 36 subjects


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(SPACES.glob("*.yaml")) if path.stem not in ON_REAL_DATA],
    ids=lambda path: path.stem,
)
def test_each_shipped_space_plans_as_a_demo(path):
    assert "on simulated data" in dry_run(path, demo=True)


@pytest.mark.parametrize(
    ("change", "same_pretraining"),
    [
        ("params.fusion_ratio=0.2", True),
        ("params.lr=0.02", True),
        ("params.split=first", True),
        ("params.scaling_fit=recording", True),
        ("params.noise_cap=0.01", False),
        ("params.scaling=minmax", False),
        ("params.pretrain_windows=50", False),
        ("seeds=[1]", False),
    ],
)
def test_a_change_makes_new_trials_and_retrains_only_the_stages_that_read_it(tmp_path, change, same_pretraining):
    before, after = plan_of(toy_space(tmp_path)), plan_of(toy_space(tmp_path), change)
    assert not before.trials.keys() & after.trials.keys()
    assert (stage_ids(before, "pretrain") == stage_ids(after, "pretrain")) == same_pretraining


@pytest.mark.parametrize(
    "change", ["params.lr=1e-2", "params.noise_cap=5e-2", "name=other", "tasks.0.name=x", "studies.s.lr=[0.01, 1e-2]"]
)
def test_another_spelling_or_name_is_the_same_trial(tmp_path, change):
    assert plan_of(toy_space(tmp_path)).trials.keys() == plan_of(toy_space(tmp_path), change).trials.keys()


def test_the_compute_dtype_is_part_of_a_trial_and_unscaled_inputs_stay_float32(tmp_path):
    path = toy_space(tmp_path)
    assert not plan_of(path).trials.keys() & plan_of(path, dtype="bfloat16").trials.keys()
    unscaled = plan_of(path, "params.scaling=none", dtype="bfloat16")
    assert {stage_run.compute_dtype for stage_run in unscaled.stage_runs.values()} == {"float32"}


def test_changed_data_renews_only_its_subjects_trials(tmp_path):
    table = toy_table()
    before = plan_of(toy_space(tmp_path / "a", table))
    table.loc[0, COLUMNS[0]] += 0.001
    after = plan_of(toy_space(tmp_path / "b", table[table.subject != "s2"]))
    assert [trial.split.subject for id, trial in after.trials.items() if id in before.trials] == ["s3"]


def test_a_parameter_applies_to_the_methods_that_have_it(tmp_path):
    own = f"{SPACES / 'my_method.py'}:MyMethod"
    plan = plan_of(toy_space(tmp_path, studies={"s": {"method": ["cate", own], "width": [4, 8]}}))
    assert list(plan.stored().manifest.studies[0].configs) == [
        "method=cate",
        "method=my_method.py:MyMethod, width=4",
        "method=my_method.py:MyMethod, width=8",
    ]
    assert {trial.config.method.epochs for trial in plan.trials.values()} == {3}


def test_a_method_keeps_a_name_that_the_protocol_has_too(tmp_path):
    studies = {"s": {"scaling": [1.0, 2.0], "protocol.scaling": ["zscore", "minmax"]}}
    path = toy_space(tmp_path, method="mine.py:MyMethod", params={}, studies=studies)
    (tmp_path / "mine.py").write_text((SPACES / "my_method.py").read_text() + "\n    scaling: float = 1.0\n")
    configs = [trial.config for trial in plan_of(path, "params.protocol.validation=0.25").trials.values()]
    assert {(each.method.scaling, each.protocol.scaling, each.protocol.validation) for each in configs} == {
        (factor, scaling, 0.25) for factor in (1, 2) for scaling in ("zscore", "minmax")
    }
    assert all(each.values["protocol.scaling"] == each.protocol.scaling for each in configs)


@pytest.mark.parametrize(("change", "sessions"), [("name=x", {1}), ("sessions=all", {1, 2}), ("sessions=[2]", {2})])
def test_cross_corpus_takes_the_first_session_unless_told_otherwise(tmp_path, change, sessions):
    path = toy_space(tmp_path, toy_table(sessions=2))
    toy_table(sessions=2, seed=1).to_csv(tmp_path / "origin.csv", index=False)
    splits = [trial.split for trial in plan_of(path, change).trials.values()]
    assert {session for split in splits for session in split.view.corpus.session[split.test]} == sessions


def test_packs_mix_rates_and_subjects_but_not_sizes_or_seeds(tmp_path):
    table = toy_table(subjects=4).drop(index=0)  # s1 has a window less
    studies = {"s": {"lr": [0.1, 0.2], "dropout": [0, 0.5], "d_hidden": [4, 8]}}
    plan = plan_of(toy_space(tmp_path, table, studies=studies, seeds=[0, 1]))
    last = [trial.last for trial in plan.trials.values()]

    def sizes(pack):
        packer = Packer(plan.workload, plan.costs, "cpu", Capacity(1, 1, 2**34, 2**34), pack)
        return sorted(len(each.stage_runs) for each in packer.cut(last))

    assert sizes(None) == [4] * 4 + [12] * 4
    assert sizes(1) == [1] * 64
    assert max(sizes(5)) <= 5


def test_the_docs_show_the_example_method_that_is_tested():
    assert (SPACES / "my_method.py").read_text() in (SPACES.parent / "docs" / "own-method.md").read_text()

"""The two search spaces against their papers, and the objectives on real EEG."""

from pathlib import Path
from statistics import fmean

import pytest
import yaml

from cate_sweep.space import load_space
from cate_sweep.sweep.configs import Configs, label
from tests.support import cli, plan_of, train

SPACES = Path(__file__).parents[2] / "search_spaces"
OBJECTIVES = ["erm", "dann", "rsc", "mixup", "mmd", "coral", "group_dro"]


def published_and_run(name):
    space = load_space(SPACES / name)
    (table,), configs = space.published, Configs(space)
    return table.scores, {label(swept) for swept, _ in configs.grid(table.study, configs.studies[table.study])}


def test_table_one_gives_the_papers_row_averages():
    published, run = published_and_run("generalization.yaml")
    assert published.keys() == {config for config in run if "group_dro" not in config}
    printed = {"mlp2": 0.7600, "mlp3": 0.7521, "mlp4": 0.7768, "resnet18": 0.6578, "resnet34": 0.5881}
    printed |= {"resnet50": 0.4849, "dbn": 0.6963}  # the paper's 0.6690 is not the mean of its cells
    for backbone, average in printed.items():
        means = [scores["seed"][0] for config, scores in published.items() if config.endswith(backbone)]
        assert fmean(means) == pytest.approx(average, abs=1e-4)


def test_table_two_gives_the_margins_that_the_paper_states():
    published, run = published_and_run("baselines.yaml")
    assert published.keys() - run == {"method=gecnn", "method=e2stn"}
    for task, margin in {"seed->seed-iv": 0.1520, "seed-iv->seed": 0.1437, "seed-v->seed-iv": 0.1341}.items():
        assert published["method=cate"][task][0] - published["method=jcfa"][task][0] == pytest.approx(margin)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "n_trials"), [("generalization", 174), ("baselines", 216)])
def test_demo_runs(name, n_trials, tmp_path):
    done = cli("run", SPACES / f"{name}.yaml", "--demo", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert f"{n_trials} of {n_trials} trials" in done.stderr
    assert "diverged" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("method", OBJECTIVES)
def test_beats_chance_on_unseen_people(method, real_eeg, tmp_path):
    space = {
        "name": "eegmat",
        "protocol": "leave-one-subject-out",
        "method": method,
        "datasets": {"stress": {"recordings": str(real_eeg / "eegmat/recordings.csv"), "window": 2}},
        "tasks": [{"target": "stress"}],
        "params": {"scaling_fit": "recording", "epochs": 15},
    }
    (path := tmp_path / "space.yaml").write_text(yaml.safe_dump(space))
    assert fmean(train(trial.last).columns["accuracy"] for trial in plan_of(path).trials.values()) > 0.55

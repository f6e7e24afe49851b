"""The two search spaces against their papers, and the objectives on real EEG."""

from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
import yaml

from cate_sweep.data.seed.releases import SEED
from cate_sweep.planning.configs import Configs
from cate_sweep.space import load_space
from cate_sweep.space.names import label
from tests.support import COLUMNS, cli, plan_of, train

SPACES = Path(__file__).parents[2] / "search_spaces"
OBJECTIVES = ["erm", "dann", "rsc", "mixup", "mmd", "coral", "group_dro"]


def published_and_run(name):
    space = load_space(SPACES / name)
    (study,), configs = {table.study for table in space.published}, Configs(space)
    scores = {config: row for table in space.published for config, row in table.scores.items()}
    return scores, {label(swept) for swept, _ in configs.grid(study, configs.studies[study])}


def mean_accuracy(folder, dataset, **params):
    space = {"name": "own", "protocol": "leave-one-subject-out", "tasks": [{"target": "own"}]}
    (path := folder / "space.yaml").write_text(yaml.safe_dump(space | {"datasets": {"own": dataset}, "params": params}))
    return fmean(train(trial.last).columns["accuracy"] for trial in plan_of(path).trials.values())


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
    assert len(published) == 6 and published.keys() <= run
    for task, margin in {"seed->seed-iv": 0.1520, "seed-iv->seed": 0.1437, "seed-v->seed-iv": 0.1341}.items():
        assert published["method=cate"][task][0] - published["method=jcfa"][task][0] == pytest.approx(margin)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "n_trials"), [("generalization", 180), ("baselines", 288), ("emotion", 120)])
def test_demo_runs(name, n_trials, tmp_path):
    done = cli("run", SPACES / f"{name}.yaml", "--demo", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert f"{n_trials} of {n_trials} trials" in done.stderr
    assert "diverged" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("method", OBJECTIVES)
def test_beats_chance_on_unseen_people(method, real_eeg, tmp_path):
    dataset = {"recordings": str(real_eeg / "eegmat/recordings.csv"), "window": 2}
    assert mean_accuracy(tmp_path, dataset, method=method, scaling_fit="recording") > 0.55


@pytest.mark.slow
def test_the_papers_padding_leaks_seeds_classes_and_ours_does_not(tmp_path):
    """The clips have SEED's lengths and labels, and their features are noise at the level of raw DE."""
    rng, clips = np.random.default_rng(0), []
    for subject, session, clip in np.ndindex(15, 3, 15):
        x = 20 + rng.normal(size=len(COLUMNS)) + 0.1 * rng.normal(size=(SEED.windows[0][clip], len(COLUMNS)))
        names = {"subject": subject, "session": session + 1, "clip": clip, "label": SEED.labels(1)[clip]}
        clips.append(pd.DataFrame(x, columns=COLUMNS).assign(**names))
    pd.concat(clips).to_parquet(tmp_path / "noise.parquet", index=False)
    dataset, params = {"features": "noise.parquet"}, {"method": "erm", "sample": "clip", "scaling": "none"}
    padded, cropped = (mean_accuracy(tmp_path, dataset, **params, clip_crop=crop) for crop in ("own", "equal"))
    print(f"padded {padded:.3f}, cropped {cropped:.3f}")
    assert padded > 0.42
    assert cropped == pytest.approx(1 / 3, abs=0.06)  # three standard errors

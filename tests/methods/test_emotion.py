"""What DGCNN, E2STN and the GECNN-style network see of the data, and how they do on noise and on real EEG."""

from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

from cate_sweep.engine.model import Shape
from cate_sweep.engine.probe import probe
from cate_sweep.errors import InputError
from cate_sweep.methods import find_method
from cate_sweep.methods.method import Context
from cate_sweep.planning.costs import Costs
from cate_sweep.report.wording import TARGET_ACCESS
from tests.methods.test_contract import CORPORA, last_stage_run, method_of
from tests.methods.test_published_tables import mean_accuracy
from tests.support import plan_of, toy_space, toy_table, train

METHODS = "dgcnn", "e2stn", "gecnn"


def trials_of(folder, method, target=None, **params):
    return list(plan_of(toy_space(folder, target, method=method, params=params)).trials.values())


@pytest.mark.parametrize(
    ("method", "params", "access"),
    [
        ("e2stn", {}, "unlabelled-test"),
        ("e2stn", {"validation": 0.5}, "labelled-train+unlabelled-test"),
        ("e2stn", {"transfer": False}, "unlabelled-train"),
        ("dgcnn", {"train_on": "source", "scaling": "none"}, "none"),
        ("gecnn", {}, "labelled-train"),
    ],
)
def test_target_access_says_what_was_seen(tmp_path, method, params, access):
    assert {trial.target_access() for trial in trials_of(tmp_path, method, **params)} == {access}
    assert access in TARGET_ACCESS


@pytest.mark.parametrize(
    ("name", "changes", "sees_test"),
    [("e2stn", {}, True), ("e2stn", {"transfer": False}, False), ("dgcnn", {"train_on": "source"}, False)],
)
def test_learning_from_the_source_reads_no_label_of_the_target(name, changes, sees_test):
    method = method_of(name, None, epochs=1).model_copy(update=changes)
    honest = last_stage_run(method, CORPORA)
    toy, weights = honest.split.view.corpus, train(honest).weights

    def moves_the_weights(**columns):
        found = train(last_stage_run(method, CORPORA, target=replace(toy, **columns))).weights
        return any(not np.array_equal(found[key], weights[key]) for key in weights)

    x = toy.x.copy()
    x[honest.split.test] *= -3
    assert not moves_the_weights(label=np.where(toy.label == "a", "b", "a"))
    assert moves_the_weights(x=x) == sees_test


@pytest.mark.parametrize("name", METHODS)
def test_stacks_on_whole_clips_of_one_channel(name):
    (stage,) = method_of(name, None, epochs=1).stages(Context(has_source=True, has_domains=False))
    assert probe(stage, Shape((1, 6, 5), 2, ch_names=("CZ",)), predicts=True).plain_because is None


def test_gecnn_refuses_a_channel_without_a_place(tmp_path):
    table = toy_table().rename(columns=lambda name: name.replace("O1", "E17"))
    with pytest.raises(InputError, match=r"gecnn: .*'E17' is no site of the 10-5 system\. .*'channels'"):
        Costs().of(trials_of(tmp_path, "gecnn", table)[0].last)


def test_e2stn_refuses_heads_that_do_not_divide_its_width():
    with pytest.raises(InputError, match=r"d_electrode \(32\) must be a multiple of heads \(5\)"):
        find_method("e2stn").parse({"heads": 5}, "params")


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_noise_scores_at_chance(tmp_path, name):
    noise = toy_table(subjects=12, clips=12, windows=4, signal=0, clip_effect=1)
    accuracy = fmean(train(trial.last).columns["accuracy"] for trial in trials_of(tmp_path, name, noise, epochs=10))
    assert accuracy == pytest.approx(0.5, abs=0.15)  # three standard errors


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_beats_chance_on_unseen_people(name, real_eeg, tmp_path):
    dataset = {"recordings": str(real_eeg / "eegmat/recordings.csv"), "window": 2}
    small = {"dgcnn": {}, "e2stn": {"d_electrode": 16, "depth": 1}, "gecnn": {"image_size": 16}}[name]
    accuracy = mean_accuracy(tmp_path, dataset, method=name, scaling_fit="recording", epochs=3, **small)
    print(f"{name}: {accuracy:.3f}")
    assert accuracy > 0.55

"""What the test set may and may not reach, through the plan and the engine."""

import numpy as np
import pytest
import torch

from cate_sweep import InputError
from tests.support import COLUMNS, TINY, plan_of, toy_space, toy_table, train

PROTOCOLS = {
    "cross-corpus": ({"params": TINY | {"validation": 0.25, "epoch_selection": "validation"}}, "clip > 4"),
    "cross-session": (
        {
            "protocol": "cross-session",
            "tasks": [{"target": "toy", "train_sessions": [1], "test_sessions": [2]}],
            "params": TINY | {"variant": "no_pretrain"},
        },
        "session == 2",
    ),
    "leave-one-subject-out": (
        {
            "protocol": "leave-one-subject-out",
            "tasks": [{"target": "toy"}],
            "params": TINY | {"variant": "no_pretrain"},
        },
        "subject == 's1'",
    ),
}


def first_trial(folder, table, protocol, *overrides):
    return next(iter(plan_of(toy_space(folder, table, **PROTOCOLS[protocol][0]), *overrides).trials.values()))


def tested(table, protocol):
    return table.eval(PROTOCOLS[protocol][1])


tested.__test__ = False


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_test_labels_reach_only_the_scores(tmp_path, protocol):
    table = toy_table(sessions=2)
    swapped = table.assign(label=table.label.mask(tested(table, protocol), table.label.map({"a": "b", "b": "a"})))
    plain, other = (
        train(first_trial(tmp_path / name, each, protocol).last) for name, each in (("a", table), ("b", swapped))
    )
    torch.testing.assert_close(plain.weights, other.weights, atol=0, rtol=0)
    torch.testing.assert_close(plain.history, other.history, atol=0, rtol=0)
    np.testing.assert_array_equal(plain.probabilities, other.probabilities)
    assert plain.columns["accuracy"] == pytest.approx(1 - other.columns["accuracy"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("fit", ["train", "recording"])
def test_test_features_reach_training_only_where_the_row_says_so(tmp_path, protocol, fit):
    table = toy_table(sessions=2)
    shifted = table.copy()
    shifted.loc[tested(table, protocol), COLUMNS] += 5
    trials = [
        first_trial(tmp_path / name, each, protocol, f"params.scaling_fit={fit}")
        for name, each in (("a", table), ("b", shifted))
    ]
    plain, other = (train(trial.last).weights["head.0.weight"] for trial in trials)
    labelled = ["labelled-train"] if protocol != "leave-one-subject-out" else []
    assert trials[0].target_access() == ("+".join(labelled + ["unlabelled-test"] * (fit == "recording")) or "none")
    # Other sessions and other subjects are recordings of their own.
    assert np.array_equal(plain, other) == (fit == "train" or protocol != "cross-corpus")


def test_clip_fingerprints_without_a_class_signal_score_at_chance(tmp_path):
    table = toy_table(subjects=30, clips=18, windows=4, signal=0, clip_effect=3, noise=0.05)
    plan = plan_of(toy_space(tmp_path, table), "params.variant=no_pretrain", "params.epochs=8", "params.d_model=16")
    finished = [train(trial.last) for trial in plan.trials.values()]
    assert np.mean([each.history["train_accuracy"][-1] for each in finished]) > 0.9
    assert np.mean([each.columns["accuracy"] for each in finished]) == pytest.approx(0.5, abs=0.11)  # 3 sd of 180 clips


def test_a_source_that_holds_the_test_data_is_refused(tmp_path):
    with pytest.raises(InputError, match="origin holds the test data of toy's subject s1"):
        plan_of(toy_space(tmp_path), "datasets.origin.features=toy.csv")


def test_so_is_one_that_windows_the_same_recordings_differently(tmp_path, real_eeg):
    table = str(real_eeg / "eegmat" / "recordings.csv")
    datasets = {"origin": {"recordings": table, "window": 4}, "toy": {"recordings": table, "window": 2}}
    with pytest.raises(InputError, match=r"origin holds the test data .*Subject00_1.edf hold the same samples"):
        plan_of(toy_space(tmp_path, datasets=datasets, protocol="leave-one-subject-out"))


def test_a_split_within_a_subject_needs_to_know_the_clips(tmp_path):
    path = toy_space(tmp_path, toy_table().drop(columns="clip"))
    with pytest.raises(InputError, match=r"Add a 'clip' column.*clips: rows.*clips: runs"):
        plan_of(path)
    for change in "datasets.toy.clips=runs", "protocol=leave-one-subject-out":
        assert [trial.split.cut_in_recording for trial in plan_of(path, change).trials.values()] == [False] * 3

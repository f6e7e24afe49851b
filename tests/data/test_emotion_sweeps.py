"""The emotion corpora under the protocols: their parameters, subjects and sessions that lack a class, and chance."""

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

from cate_sweep.errors import InputError
from cate_sweep.planning.plan import Plan
from cate_sweep.space import load_space
from tests.data.emotion_files import deap, dreamer, dreamer_subject, write


def plan(root, target, protocol="within-session", task=(), **keys):
    space = {"name": "a", "data": root, "protocol": protocol, "method": "linear"}
    return Plan(load_space(space | {"tasks": [{"target": target, **dict(task)}], **keys}), "float32")


def splits(plan):
    return [trial.split for trial in plan.trials.values()]


def accuracy(plan):
    """What a linear classifier of scikit-learn's scores on all of a plan's test windows."""
    hits = []
    for split in splits(plan):
        x, y = split.view.corpus.x.reshape(len(split.view.corpus.x), -1), split.view.corpus.label
        train, test = split.train_part.rows, split.test_part.rows
        hits += list(RidgeClassifier(10).fit(x[train], y[train]).predict(x[test]) == y[test])
    return np.mean(hits)


@pytest.mark.parametrize("protocol", ["within-session", "leave-one-subject-out"])
def test_a_signal_outside_the_clips_eeg_scores_at_chance(tmp_path, protocol):
    valence = np.tile([2, 8], 15)
    for folder in "eeg", "elsewhere":
        for subject in 1, 2, 3, 4:
            arrays = deap(valence, seconds=1, seed=subject)
            if folder == "eeg":
                arrays["data"][valence > 5, :8, 384:] *= 2
            else:
                arrays["data"][valence > 5, 32:] *= 1000  # the body sensors
                arrays["data"][valence > 5, :32, :384] *= 1000  # the baseline, which a filter must not spread
            write(tmp_path / folder / f"s0{subject}.dat", arrays)
    assert accuracy(plan(tmp_path / "eeg", "deap", protocol)) > 0.9
    assert accuracy(plan(tmp_path / "elsewhere", "deap", protocol, params={"highpass": 1})) == pytest.approx(
        0.5, abs=0.12
    )


def test_the_rule_for_ratings_is_swept_and_recorded(demo):
    grid = {"rule": {"rating": ["valence", "arousal"], "tie": ["low", "high"]}}
    trials = plan(demo, "dreamer", "cross-subject", studies=grid, subjects=["1"]).trials.values()
    columns = [[t.config.columns[key] for key in ("rating", "tie", "threshold", "subtract_baseline")] for t in trials]
    assert columns == [[rating, tie, 3, False] for rating in ("valence", "arousal") for tie in ("low", "high")]
    search = {"search": "random", "budget": 2, "ranges": {"tie": {"choice": ["low", "high"]}}}
    with pytest.raises(InputError, match="'tie' changes the labels"):
        plan(demo, "dreamer", "cross-subject", studies={"s": search})
    for threshold in 6, True:
        with pytest.raises(InputError, match="threshold: should be"):
            plan(demo, "dreamer", params={"threshold": threshold})


def test_two_scales_in_one_sweep_each_keep_their_middle(tmp_path):
    write(tmp_path / "s01.dat", deap([2, 4, 6, 8], seconds=1))
    write(tmp_path / "DREAMER.mat", dreamer([dreamer_subject([1, 2, 4, 5])]))

    def by_corpus(*names):
        found = plan(tmp_path, None, tasks=[{"target": name} for name in names])
        return {trial.task.target: trial.id for trial in found.trials.values()}

    assert by_corpus("deap", "dreamer") == by_corpus("dreamer", "deap") == by_corpus("deap") | by_corpus("dreamer")
    both = splits(plan(tmp_path, None, tasks=[{"target": "deap"}, {"target": "dreamer"}]))
    assert "dreamer: its threshold is 3, the middle of its scale." in both[-1].view.corpus.notes


@pytest.mark.parametrize(
    ("protocol", "task", "tested"),
    [
        ("within-session", {}, {"1", "4"}),
        ("cross-corpus", {"source": "seed"}, {"1", "4"}),
        ("leave-one-subject-out", {}, {"1", "3", "4"}),
        ("cross-subject", {}, {"1", "3", "4"}),
    ],
)
def test_a_subject_who_hardly_uses_a_class_is_named_and_not_tested(tmp_path, protocol, task, tested):
    for subject, valence in enumerate([[2, 2, 8, 8], [6, 7, 8, 9], [2, 8, 8, 8], [8, 2, 8, 2]], 1):
        write(tmp_path / f"s0{subject}.dat", deap(valence, seconds=1, seed=subject))
    found = plan(tmp_path, "deap", protocol, task)
    assert {split.subject for split in splits(found)} == tested
    notes = " ".join(note for own in found._builder.split_cache.notes.values() for note in own)
    assert "subject 2 has only the class 'high', by valence" in notes and "of each class, which testing needs" in notes
    with pytest.raises(InputError, match=r"subject 2 lacks .* of each class"):
        plan(tmp_path, "deap", protocol, task, subjects=["2"])


@pytest.mark.parametrize(
    ("protocol", "task", "keys", "message"),
    [
        ("within-session", {"classes": ["neutral", "fear"]}, {"sessions": [1]}, "'fear' in session 1"),
        ("within-session", {}, {}, "'fear' in session 1"),
        ("cross-subject", {"classes": ["neutral", "fear", "anger"]}, {"sessions": [2, 3]}, "'neutral' in session 3"),
        ("cross-session", {"train_sessions": [1, 2], "test_sessions": [3]}, {}, "'negative' in session 3"),
    ],
)
def test_a_class_that_a_session_lacks_is_refused(demo, protocol, task, keys, message):
    with pytest.raises(InputError, match=f"seed-vii has no class {message}"):
        plan(demo, "seed-vii", protocol, task, **keys)


def test_sessions_of_seed_vii_are_left_out_in_pairs_that_hold_every_class(demo):
    found = splits(plan(demo, "seed-vii", "cross-session", subjects=["1"]))
    assert [sorted(split.test_part.sessions()) for split in found] == [[1, 3], [2, 4]]

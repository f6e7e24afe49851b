from dataclasses import replace

import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from cate_sweep import InputError
from cate_sweep.data.corpus import Corpus
from cate_sweep.data.seed.releases import RELEASES
from cate_sweep.protocols import CrossCorpus, CrossSession, LeaveOneSubjectOut
from cate_sweep.protocols.request import Request
from cate_sweep.protocols.units import find_units
from cate_sweep.space import Task

THREE, FOUR = ["negative", "neutral", "positive"], ["negative", "neutral", "positive", "fear"]
# Each clip's class (n-egative, 0 neutral, p-ositive, f-ear, d-isgust) and windows, as released.
SEED = "p0nn0pn0pp0n0pn", "235 233 206 238 185 195 237 216 265 237 235 233 235 238 206"
IV_1 = "nfp0f00n0nfnnnfpffpp0p0p", "42 23 49 32 22 40 38 52 36 42 12 27 54 42 64 35 17 44 35 12 28 28 43 34"
IV_3 = "nffnpppnnfn0fpp0fp00f0n0", "42 32 23 45 48 26 64 23 26 16 51 41 39 19 28 44 14 17 45 22 39 38 41 39"
V_1 = "pf0nd" * 3, "18 24 59 46 36 64 74 17 66 35 43 43 58 60 38"
NAMES = {"n": "negative", "0": "neutral", "p": "positive", "f": "fear", "d": "disgust"}


def corpus(clips, subjects=1, sessions=1, channels=("F3", "F4"), seed=0):
    rows = [
        (str(subject + 1), session + 1, clip + 1, window, NAMES[label])
        for subject, session in np.ndindex(subjects, sessions)
        for clip, (label, count) in enumerate(zip(clips[0], clips[1].split(), strict=True))
        for window in range(int(count))
    ]
    x = np.random.default_rng(seed).normal(20, 3, (len(rows), len(channels), 2)).astype(np.float32)
    return Corpus("target", x, *map(np.array, zip(*rows, strict=True)), channels, ("alpha", "beta"))


def splits(protocol, target, source=None, sessions=None, subjects=None, **task):
    corpora = {"target": target, "source": source or corpus(("n0pf", "9 9 9 9"), subjects=2, seed=1)}
    task = Task(target="target", source="source" if isinstance(protocol, CrossCorpus) else None, **task)
    return list(protocol.splits(Request(task, subjects, sessions, lambda name, _: corpora[name])))


def clips_of(split, rows):
    data = split.view.corpus
    return set(zip(data.subject[rows], data.session[rows], data.clip[rows], strict=True))


@pytest.mark.parametrize(
    ("clips", "classes", "first_sizes", "last_test_clips"),
    [
        (SEED, THREE, (2010, 1384), [10, 11, 12, 13, 14, 15]),
        (IV_1, THREE, (489, 180), [13, 14, 21, 22, 23, 24]),
        (IV_3, THREE, (457, 202), [11, 15, 18, 22, 23, 24]),
        (IV_1, FOUR, (610, 241), [13, 14, 17, 18, 21, 22, 23, 24]),
        (IV_3, FOUR, (567, 255), [11, 15, 17, 18, 21, 22, 23, 24]),
        (V_1, THREE, (270, 161), [11, 13, 14]),
        (V_1, FOUR, (368, 204), [11, 12, 13, 14]),
    ],
)
def test_the_papers_splits(clips, classes, first_sizes, last_test_clips):
    (first,), (last,) = (splits(CrossCorpus(split=kind), corpus(clips), classes=classes) for kind in ("first", "last"))
    assert (len(first.train), len(first.test)) == first_sizes
    assert np.unique(last.view.corpus.clip[last.test]).tolist() == last_test_clips
    assert len(last.train) + len(last.test) == sum(first_sizes)


@pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)
@pytest.mark.parametrize("classes", [THREE, FOUR, None])
def test_the_films_of_every_seed_session_count_as_a_random_order(release, classes):
    for session in 1, 2, 3:
        letters = "".join({name: letter for letter, name in NAMES.items()}[name] for name in release.labels(session))
        data = corpus((letters, "1 " * len(letters)))
        rows = np.flatnonzero(np.isin(data.label, classes or data.classes))
        assert len(set(find_units(data, rows))) == len(rows)


def test_on_request_a_class_of_one_clip_is_cut_in_time_with_a_gap():
    (split,) = splits(CrossCorpus(allow_cut_in_recording=True), corpus(("n0", "30 30")))
    window = split.view.corpus.window
    assert (set(window[split.train]), set(window[split.test])) == (set(range(20)), set(range(21, 30)))
    assert split.cut_in_recording
    with pytest.raises(InputError, match="only 3 windows"):
        splits(CrossCorpus(allow_cut_in_recording=True), corpus(("n0", "3 30")))


@pytest.mark.parametrize("seed", range(25))
def test_no_clip_is_in_two_parts(seed):
    rng = np.random.default_rng(seed)
    labels = "".join(rng.permutation(list("n0p" * 8 + "n0p"[: rng.integers(4)])))
    data = corpus((labels, " ".join(map(str, rng.integers(1, 9, len(labels))))), subjects=4, sessions=2)
    share = float(rng.uniform(0.05, 0.5))
    found = [
        *splits(CrossCorpus(validation=share), data, sessions=[1]),
        *splits(CrossSession(validation=share), data, train_sessions=[2], test_sessions=[1]),
        *splits(LeaveOneSubjectOut(validation=share), data),
        *splits(LeaveOneSubjectOut(validation=share, validation_split="clips"), data, sessions=[1, 2]),
    ]
    assert len(found) == 20
    for split in found:
        parts = [clips_of(split, rows) for rows in split.parts]
        assert all(parts) and len(set.union(*parts)) == sum(map(len, parts))
        assert set(data.subject[split.test]) == {split.subject}


def test_other_subjects_split_four_to_one_and_the_tested_one_is_in_neither():
    data = corpus(("n0", "2 2"), subjects=15, sessions=2)
    for split in splits(LeaveOneSubjectOut(), data):
        train, validation, test = (set(data.subject[rows]) for rows in split.parts)
        assert (len(train), len(validation), len(train | validation | test)) == (11, 3, 15)
        assert split.domains == (8,) * 11 and split.session is None and not split.trains_on_target


@pytest.mark.parametrize(("crop", "kept"), [("equal", 3), ("own", 5)])
def test_clips_as_samples_are_cropped_and_padded(crop, kept):
    data = corpus(("n0", "3 7"), subjects=3)
    split = splits(LeaveOneSubjectOut(sample="clip", clip_windows=5, clip_crop=crop, scaling="none"), data)[0]
    test = split.samples()[2]
    np.testing.assert_array_equal(test[0], np.pad(data.x[:3], [(0, 2), (0, 0), (0, 0)]).swapaxes(0, 1))
    np.testing.assert_array_equal(test[1], np.pad(data.x[3 : 3 + kept], [(0, 5 - kept), (0, 0), (0, 0)]).swapaxes(0, 1))
    assert split.labels(split.test).tolist() == [0, 1]


@pytest.mark.parametrize(("scaling", "scaler"), [("zscore", StandardScaler), ("minmax", MinMaxScaler)])
def test_scaling_equals_scikit_learns_fitted_on_training_rows(scaling, scaler):
    data = corpus(V_1)
    data.x[:, 0, 0] = 7.1  # a flat channel
    (split,) = splits(CrossCorpus(scaling=scaling), data)
    flat = data.x.reshape(len(data.x), -1).astype(float)
    expected = scaler().fit(flat[split.train]).transform(flat[split.test])
    np.testing.assert_allclose(split.samples()[2].reshape(expected.shape), expected, atol=1e-5)


def test_the_source_is_limited_to_the_classes_and_each_subject_is_scaled_alone():
    source = corpus(("n0pf", "9 9 9 9"), subjects=2, seed=1)
    source.x[36:] += 50
    (split,) = splits(CrossCorpus(), corpus(V_1), source, classes=THREE)
    by_subject = split.source.samples().reshape(2, 27, -1)
    np.testing.assert_allclose([by_subject.mean(1), by_subject.std(1) - 1], 0, atol=1e-4)
    assert len(splits(CrossCorpus(pretrain_windows=10), corpus(V_1), source)[0].source.samples()) == 10


def test_two_montages_meet_on_the_channels_in_common():
    source = corpus(V_1, channels=("O1", "F4", "F3"), seed=1)
    (split,) = splits(CrossCorpus(scaling="none"), corpus(V_1, channels=("F3", "CZ", "F4")), source)
    np.testing.assert_array_equal(split.source.samples(), source.x[:, [2, 1]])
    with pytest.raises(InputError, match="no channel in common"):
        splits(CrossCorpus(), corpus(V_1), replace(source, channels=("A", "B", "C")))

from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold

from cate_sweep import InputError
from cate_sweep.errors import Mismatch
from cate_sweep.protocols import CrossCorpus, CrossSession, LeaveOneSubjectOut, WithinSession
from tests.protocols.designs import clips_of, corpus_of, splits_of

SOURCE = corpus_of("abab/abab", seed=1, name="source")


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_folds_are_scikit_learns(seed, shuffle):
    labels = np.random.default_rng(seed).permutation(list("a" * 23 + "b" * 11 + "c" * (7 + seed)))
    found = splits_of(WithinSession(shuffle=shuffle), corpus_of("".join(labels)))
    expected = StratifiedKFold(5, shuffle=shuffle, random_state=42 if shuffle else None).split(labels, labels)
    for fold, (split, (train, test)) in enumerate(zip(found, expected, strict=True), start=1):
        assert (clips_of(split, split.train), clips_of(split, split.test)) == (list(train + 1), list(test + 1))
        assert (split.fold, split.session, split.subject) == (fold, 1, "1")


def test_shuffling_with_cuts_gives_the_folds_that_blocks_of_one_class_would_prevent():
    corpus = corpus_of("aaaaabbbbb|aaaaabbbbb")
    whole, cut = (splits_of(WithinSession(shuffle=True, allow_cut_in_recording=each), corpus) for each in (False, True))
    assert [split.cut_in_recording for split in whole] == [False] * 2
    assert [split.cut_in_recording for split in cut] == [True] * 5


def test_sessions_are_left_out_as_scikit_learn_leaves_out_groups():
    corpus, notes = corpus_of("abab/baba/abba", "abab"), []
    found = splits_of(CrossSession(), corpus, notes=notes)
    own = corpus.session[corpus.subject == "1"]
    for split, (train, test) in zip(found, LeaveOneGroupOut().split(own, groups=own), strict=True):
        assert (split.train.tolist(), split.test.tolist()) == (train.tolist(), test.tolist())
    assert [split.fold for split in found] == [1, 2, 3]
    assert notes == ["target: left out for lack of a second session: subject 2."]


def test_sessions_of_one_class_are_left_out_in_sets_that_have_every_class():
    corpus = corpus_of("aa/bb/aa/bb")
    assert [set(corpus.session[split.test]) for split in splits_of(CrossSession(), corpus)] == [{1, 2}, {3, 4}]
    with pytest.raises(InputError, match="class 'b' in too few sessions"):
        splits_of(CrossSession(), corpus_of("aa/bb/aa"))


@pytest.mark.parametrize(
    ("design", "tested"),
    [
        ("aaa|bbb|aaa|bbb|aaa|bbb", [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12], [13, 14, 15, 16, 17, 18]]),
        ("aaabbbaaabbb", [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12]]),
        ("abab|cdcd|abab|cdcd", [[1, 2, 3, 4, 5, 6, 7, 8], [9, 10, 11, 12, 13, 14, 15, 16]]),
    ],
)
def test_recordings_and_stretches_stay_whole_in_fewer_folds(design, tested):
    notes = []
    assert [
        clips_of(split, split.test) for split in splits_of(WithinSession(), corpus_of(design), notes=notes)
    ] == tested
    assert f"as few as {len(tested)} folds, not 5" in notes[0]


@pytest.mark.parametrize("protocol", [WithinSession, CrossCorpus])
@pytest.mark.parametrize(
    ("design", "cause"),
    [
        ("a|b", r"class 'a' in only one recording \(file1\)"),
        ("aaaaaa|bbbbbb", r"class 'a' in only one recording \(file1\)"),
        ("abababab|cccc", "in only one recording"),
        ("aaaaaabbbbbb", "class 'a' in only one unbroken stretch"),
        ("ababcccabab", "class 'c' in only one unbroken stretch"),
        ("ababcabab", "only one clip of class 'c'"),
    ],
)
def test_a_class_of_one_unit_is_refused_unless_allowed_and_marked(protocol, design, cause):
    corpus = corpus_of(design, windows=12)
    with pytest.raises(Mismatch, match=f"{cause}.*allow_cut_in_recording"):
        splits_of(protocol(), corpus, SOURCE)
    for split in splits_of(protocol(allow_cut_in_recording=True), corpus, SOURCE):
        assert split.cut_in_recording and not np.intersect1d(split.train, split.test).size
        assert set(corpus.label[split.train]) == set(corpus.label[split.test]) == set(split.classes)


def test_a_block_of_rest_in_each_recording_stays_whole_unless_shuffled_as_in_moabb():
    text = "|".join(["d" * 8 + "abcbacacbcabbcaabcbcaacb"] * 2)
    corpus, labels = corpus_of(text), list(text.replace("|", ""))
    assert len(splits_of(WithinSession(), corpus)) == 2
    expected = StratifiedKFold(5, shuffle=True, random_state=42).split(labels, labels)
    found = splits_of(WithinSession(shuffle=True), corpus)
    assert [clips_of(split, split.test) for split in found] == [list(test + 1) for _, test in expected]
    assert all(split.cut_in_recording for split in found)
    with pytest.raises(InputError, match="class 'd' in only one unbroken stretch"):
        splits_of(WithinSession(shuffle=True), corpus_of(text[:32]))


def test_allowing_a_cut_changes_and_marks_nothing_in_a_sound_design():
    corpus = corpus_of("aaa|bbb|aaa|bbb")
    plain, allowed = (splits_of(WithinSession(allow_cut_in_recording=flag), corpus) for flag in (False, True))
    assert [split.fingerprint for split in plain] == [split.fingerprint for split in allowed]
    assert not any(split.cut_in_recording for split in allowed)


@pytest.mark.parametrize(
    ("protocol", "params", "design", "task"),
    [
        (CrossCorpus, {}, ["aaa|bbb|aaa|bbb"], {}),
        (CrossSession, {}, ["a|b/a|b"], {"train_sessions": [1], "test_sessions": [2]}),
        (LeaveOneSubjectOut, {"validation_split": "clips"}, ["a|b"] * 3, {}),
    ],
)
def test_validation_cuts_no_recording_either(protocol, params, design, task):
    corpus, params = corpus_of(*design, windows=12), params | {"validation": 0.25}
    with pytest.raises(InputError, match=r"no validation data can be held out.*only one recording"):
        splits_of(protocol(**params), corpus, SOURCE, **task)
    assert splits_of(protocol(**params, allow_cut_in_recording=True), corpus, SOURCE, **task)[0].cut_in_recording


@pytest.mark.parametrize("shuffle", [False, True])
def test_exactly_the_clips_that_share_samples_with_held_out_ones_leave_training(shuffle):
    rng, notes = np.random.default_rng(0), []
    corpus = corpus_of("|".join("".join(rng.permutation(list("aaab" * 20))) for _ in "12"), windows=3, spacing=2)

    def seconds(rows):
        return set(zip(corpus.recording[rows], corpus.start[rows], strict=True))

    for split in splits_of(WithinSession(shuffle=shuffle, validation=0.25), corpus, notes=notes):
        train, validation, test = map(seconds, split.parts)
        assert not (train & validation or train & test or validation & test)
        left_out = set(corpus.clip) - set(corpus.clip[np.concatenate(split.parts)])
        assert left_out and all(seconds(corpus.clip == clip) & (validation | test) for clip in left_out)
    assert "share samples" in notes[0]
    touching = corpus_of("ab" * 10, windows=3, spacing=3)
    assert {sum(split.sizes) for split in splits_of(WithinSession(), touching)} == {60}


def test_a_table_without_clips_is_split_only_between_sessions_or_subjects():
    corpus = replace(corpus_of(*["abab/abab"] * 3), clips_known=False)
    for protocol in WithinSession(allow_cut_in_recording=True), CrossSession(validation=0.2):
        with pytest.raises(InputError, match="'clip' column"):
            splits_of(protocol, corpus)
    assert len(splits_of(CrossSession(), corpus)) == 6 and len(splits_of(LeaveOneSubjectOut(), corpus)) == 3


@pytest.mark.parametrize(("design", "metric"), [("ab" * 20, "accuracy"), ("aaab" * 10, "balanced_accuracy")])
def test_unequal_classes_are_selected_by_balanced_accuracy(design, metric):
    assert {split.select_by for split in splits_of(WithinSession(validation=0.25), corpus_of(design))} == {metric}


def test_a_source_narrows_the_target_with_a_note():
    source, notes = replace(SOURCE, channels=("O1", "A1", "A2", "F4")), []
    split = splits_of(WithinSession(), corpus_of("ab" * 5), source, notes=notes)[0]
    assert split.view.channels == split.source.view.channels == ("F4", "O1")
    assert "only 2 of its 4 channels" in notes[0]

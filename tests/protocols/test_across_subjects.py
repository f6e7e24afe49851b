import tracemalloc
from collections import Counter

import numpy as np
import pytest
from sklearn.model_selection import KFold, LeaveOneGroupOut, StratifiedKFold

from cate_sweep import InputError
from cate_sweep.protocols import CrossSubject, LeaveOneSubjectOut, WithinSession
from tests.protocols.designs import clips_of, corpus_of, splits_of

PATIENTS = ["aa"] * 9 + ["bb"] * 13


def subjects_of(part):
    return [int(block.subject) - 1 for block in part]


def test_leaving_one_out_is_scikit_learns():
    corpus = corpus_of(*["abab"] * 4)
    found = splits_of(LeaveOneSubjectOut(validation=0, epoch_selection="last"), corpus)
    for split, (train, test) in zip(found, LeaveOneGroupOut().split(corpus.x, groups=corpus.subject), strict=True):
        assert (split.train.tolist(), split.test.tolist()) == (train.tolist(), test.tolist())


@pytest.mark.parametrize(("design", "splitter"), [(["abab"] * 12, KFold), (PATIENTS, StratifiedKFold)])
def test_folds_of_subjects_are_scikit_learns_and_share_a_split(design, splitter):
    found = splits_of(CrossSubject(), corpus_of(*design))
    assert sorted(int(split.subject) for split in found) == list(range(1, len(design) + 1))
    folds = list(dict.fromkeys(split.shared for split in found))
    for whole, (others, tested) in zip(folds, splitter(5).split(design, design), strict=True):
        train, validation, test = map(subjects_of, (whole.train_part, whole.validation_part, whole.test_part))
        assert test == tested.tolist() and not set(train) & set(validation) and {*train, *validation} <= set(others)


def test_naming_subjects_changes_no_fold():
    corpus = corpus_of(*["abab"] * 10)
    (named,) = splits_of(CrossSubject(), corpus, subjects=["4"])
    assert named.fingerprint == splits_of(CrossSubject(), corpus)[3].fingerprint and named.fold == 2


@pytest.mark.parametrize("protocol", [LeaveOneSubjectOut, CrossSubject])
def test_with_one_label_a_subject_every_model_sees_the_same_number_of_each_class(protocol):
    counts = {
        tuple(tuple(sorted(Counter(PATIENTS[each] for each in subjects_of(part)).items())) for part in parts)
        for parts in (
            (split.train_part, split.validation_part) for split in splits_of(protocol(), corpus_of(*PATIENTS))
        )
    }
    ((train, validation),) = counts
    assert len(train) == len(validation) == 2


@pytest.mark.parametrize("protocol", [LeaveOneSubjectOut, CrossSubject])
@pytest.mark.parametrize(
    ("design", "message"),
    [
        (["ab"], r"too few subjects \(1\)"),
        (["ab"] * 2, r"\(2\) to train, validate"),
        (["a"] * 5 + ["b"], r"class 'b' \(1\)"),
    ],
)
def test_too_few_subjects_are_refused(protocol, design, message):
    with pytest.raises(InputError, match=message):
        splits_of(protocol(), corpus_of(*design))


def test_calibration_keeps_one_test_set_and_one_base_for_a_whole_curve():
    corpus = corpus_of(*["abbaababbaba"] * 4)
    none, one, three = (splits_of(LeaveOneSubjectOut(calibration_clips=n), corpus)[0] for n in (0, 1, 3))
    assert [clips_of(split, split.test) for split in (none, one, three)] == [[9, 10, 11, 12]] * 3
    assert [clips_of(split, split.train) for split in (one, three)] == [[1, 2], [1, 2, 3, 4, 5, 6]]
    assert none.fingerprint == one.trained.fingerprint == three.trained.fingerprint
    assert one.trains_on_target and not none.trains_on_target
    np.testing.assert_array_equal(none.samples()[2], three.samples()[2])  # scaled as the base model's data was
    with pytest.raises(InputError, match="calibration_clips is 5, but subject 1 has only 4"):
        splits_of(LeaveOneSubjectOut(calibration_clips=5), corpus)


@pytest.mark.parametrize(
    ("protocol", "design", "unit"),
    [
        (LeaveOneSubjectOut, ["abab"] * 21, "clip"),
        (LeaveOneSubjectOut, ["aa|bb"] * 21, "recording"),
        (LeaveOneSubjectOut, ["aa|aa"] * 21 + ["bb|bb"] * 21, "subject"),
        (WithinSession, ["aaab" * 20], "clip"),
    ],
)
def test_labels_are_shuffled_by_the_largest_unit_with_one_label(protocol, design, unit):
    corpus = corpus_of(*design)
    split = splits_of(protocol(shuffled_labels=True, validation=0.5), corpus)[0]
    units = corpus.recording * 1000 + corpus.clip if unit == "clip" else getattr(corpus, unit)
    for rows, given in zip(split.parts, split.training_labels(seed=0), strict=False):
        true = split.labels(rows)
        assert len(set(zip(units[rows], given, strict=True))) == len(set(units[rows]))
        assert sorted(given) == sorted(true) and abs(np.corrcoef(true, given)[0, 1]) < 0.2
    assert (split.training_labels(0)[0] == split.training_labels(0)[0]).all()
    assert (split.training_labels(0)[0] != split.training_labels(1)[0]).any()


def test_the_splits_of_many_subjects_hold_no_rows_of_their_own():
    corpus = corpus_of(*["ab"] * 200, windows=100)
    tracemalloc.start()
    found = splits_of(LeaveOneSubjectOut(), corpus)
    assert len({(split.fingerprint, split.sizes, split.session, split.domains) for split in found}) == 200
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 3 * corpus.x.nbytes  # row numbers for each split would take 33 times as much as the data


def test_without_validation_data_the_last_epoch_is_the_default_and_the_best_is_refused():
    assert LeaveOneSubjectOut.parse({"validation": 0}, "params").epoch_selection == "last"
    assert LeaveOneSubjectOut.parse({"validation": 0.1}, "params").epoch_selection == "validation"
    with pytest.raises(InputError, match="needs validation data"):
        LeaveOneSubjectOut.parse({"validation": 0, "epoch_selection": "validation"}, "params")

from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest

from cate_sweep import InputError
from cate_sweep.data.corpus import ROW_FIELDS
from cate_sweep.data.landmarks import landmarks
from cate_sweep.protocols import CrossCorpus, CrossSession, CrossSubject, LeaveOneSubjectOut, WithinSession
from tests.protocols.designs import corpus_of, splits_of
from tests.support import plan_of, toy_space

TARGET = corpus_of(*["ababab"] * 5, windows=10)


def some(corpus, rows):
    return replace(corpus, **{field: getattr(corpus, field)[rows] for field in ROW_FIELDS})


FORMS = {
    "the same": lambda data: data,
    "reordered": lambda data: replace(
        data, x=data.x[:, ::-1, ::-1], channels=data.channels[::-1], bands=data.bands[::-1]
    ),
    "one more channel": lambda data: replace(data, x=data.x[:, [0, 0, 1, 2, 3]], channels=("CZ", *data.channels)),
    "two channels": lambda data: replace(data, x=data.x[:, :2], channels=data.channels[:2]),
    "rounded": lambda data: replace(data, x=data.x.round(3)),
    "every other row": lambda data: some(data, slice(None, None, 2)),
    "one class": lambda data: some(data, data.label == "a"),
    "one clip": lambda data: some(data, (data.subject == "3") & (data.clip == 6)),
}


@pytest.mark.parametrize("protocol", [CrossCorpus, WithinSession, LeaveOneSubjectOut, CrossSubject])
@pytest.mark.parametrize("form", FORMS)
def test_a_source_that_holds_test_windows_is_refused(protocol, form):
    with pytest.raises(InputError, match="source holds the test data of target's subject"):
        splits_of(protocol(), TARGET, replace(FORMS[form](TARGET), name="source"))


def test_a_source_may_hold_what_is_never_tested():
    assert len(splits_of(CrossCorpus(), TARGET, some(TARGET, TARGET.clip <= 4))) == 5


def test_a_copy_under_two_subjects_is_refused_only_across_subjects():
    corpus = corpus_of(*["ababab/ababab"] * 5)
    copied, copy = ((corpus.subject == subject) & (corpus.session == 1) for subject in "15")
    corpus.x[copy] = corpus.x[copied].round(3)
    assert splits_of(WithinSession(), corpus) and splits_of(CrossSession(), corpus)
    for protocol in LeaveOneSubjectOut(), CrossSubject():
        with pytest.raises(InputError, match=r"subject 1, session 1.*subject 5, session 1.*test and training"):
            splits_of(protocol, corpus)


@pytest.mark.parametrize("kind", ["smooth", "flat", "few features", "far subjects", "clean classes", "outliers"])
def test_windows_that_are_only_alike_are_no_copies(kind):
    corpus, rng = corpus_of(*["ab" * 5] * 4, windows=200), np.random.default_rng(0)
    noise = rng.normal(size=corpus.x.shape)
    x = {
        "smooth": (1e-4 * noise + 1e-3).cumsum(axis=0),
        "flat": np.where(corpus.window[:, None, None] < 5, -20, noise),
        "few features": noise[:, :1, :2].round(1),
        "far subjects": noise + 1e3 * corpus.subject.astype(int)[:, None, None],
        "clean classes": noise + 1e3 * (corpus.label == "a")[:, None, None],
        "outliers": np.exp(4 * noise),
    }[kind].astype(np.float32)
    corpus = replace(corpus, x=x, channels=corpus.channels[: x.shape[1]], bands=corpus.bands[: x.shape[2]])
    assert len(splits_of(WithinSession(), corpus)) == 20


def test_landmarks_survive_cropping_and_units_and_ignore_what_recordings_have_in_common():
    rng, times = np.random.default_rng(0), np.arange(20_000)
    hum = 30 * np.sin(2 * np.pi * 50 / 250 * times) + 500 * (times % 100 == 0)
    one, other = rng.normal(size=(2, 4, len(times))).cumsum(axis=2) + hum * np.arange(4)[:, None]
    copy = (1e-6 * one[::-1, 777:15_000] + 1e-4).astype(np.float32)
    assert len(np.intersect1d(landmarks(one), landmarks(copy))) > 10
    assert not len(np.intersect1d(landmarks(one), landmarks(other)))


RECORDING_FORMS = {
    "another format": lambda raw: raw,
    "cropped": lambda raw: raw.crop(1.3, 40),
    "fewer channels": lambda raw: raw.pick(raw.ch_names[3:7]),
}


@pytest.mark.parametrize("form", RECORDING_FORMS)
def test_a_real_recording_is_recognised_in_another_form(tmp_path, real_eeg, form):
    files = [real_eeg / "eegmat" / f"Subject00_{number}.edf" for number in (1, 2)]
    copies = [tmp_path / f"{number}_raw.fif" for number in (1, 2)]
    for file, copy in zip(files, copies, strict=True):
        RECORDING_FORMS[form](mne.io.read_raw(file, preload=True, verbose="error")).save(copy, verbose="error")
    table = pd.DataFrame({"file": files + copies, "subject": 0, "session": [1, 1, 2, 2], "label": list("abab")})
    for name, rows in {"both": table, "files": table[:2], "copies": table[2:].assign(session=1)}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    datasets = {name: {"recordings": f"{name}.csv"} for name in ("both", "files", "copies")}
    in_source = {"tasks": [{"source": "copies", "target": "files"}], "params": {"allow_cut_in_recording": True}}
    in_session = {"protocol": "cross-session", "method": "linear", "tasks": [{"target": "both"}], "params": {}}
    for keys in in_source, in_session:
        with pytest.raises(InputError, match=r"Subject00_1.edf and .*1_raw.fif hold the same samples"):
            plan_of(toy_space(tmp_path, datasets=datasets, **keys))

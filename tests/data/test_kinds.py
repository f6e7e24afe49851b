"""BIDS, MOABB, arrays, objects from Python, a user's reader, and a new dataset on the registry."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from mne_bids import BIDSPath, write_raw_bids

from cate_sweep.data import BUILT_IN
from cate_sweep.data.custom.arrays import ArraysFile
from cate_sweep.data.custom.bids import BidsFolder
from cate_sweep.data.custom.recordings import RecordingsTable
from cate_sweep.errors import InputError
from cate_sweep.planning.plan import Plan
from cate_sweep.preprocessing import load
from cate_sweep.space import load_space
from tests.cluster.sealing import sealed
from tests.data.files import CUES, HANDS, NAMES, noise, raw_of, write_fif

SPACE = {"name": "a", "protocol": "within-session", "method": "linear", "tasks": [{"target": "mine"}]}
TOY = '''
import numpy as np
from cate_sweep import Dataset, Recording

class Toy(Dataset):
    """Noise, with a cue every two seconds."""

    gain: float = 10

    def read(self, request):
        for subject in 1, 2:
            x = self.gain * np.random.default_rng(subject).normal(size=(3, 4000))
            events = [(second, "ab"[second // 2 % 2]) for second in range(0, 40, 2)]
            defaults = {"default_events": ("a", "b"), "default_clip": (0, 1)}
            yield Recording.from_array(x, 100, ["C3", "C4", "ECG"], events, subject=subject, **defaults)
'''


@pytest.fixture(autouse=True)
def quiet_mne():
    with mne.use_log_level("error"):
        yield


def test_a_dataset_is_one_file_and_one_line_and_its_fields_can_be_swept(tmp_path, monkeypatch):
    (tmp_path / "toy_dataset.py").write_text(TOY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(BUILT_IN, "toy", "toy_dataset:Toy")
    studies = {"grid": {"gain": [1, 2], "lowpass": [None, 20]}}
    plan = Plan(load_space(SPACE | {"tasks": [{"target": "toy"}], "studies": studies}), "float32")
    corpora = {(t.config.values["gain"], t.config.values["lowpass"]): t.split.view.corpus for t in plan.trials.values()}
    assert len(plan.trials) == 4 * 2 * 5 and corpora[1, None].channels == ("C3", "C4")
    np.testing.assert_allclose(corpora[2, 20].x - corpora[1, 20].x, np.log(2), atol=1e-4)


def test_a_users_reader_gets_its_own_keys_and_is_cut_like_any_dataset(tmp_path):
    (tmp_path / "mine.py").write_text(TOY)

    def corpus(**entry):
        (tmp_path / "space.yaml").write_text(json.dumps(SPACE | {"datasets": {"mine": entry}}))
        space = load_space(load_space(tmp_path / "space.yaml").document())  # as `export` reads it again
        return load(space.datasets["mine"], signal="raw")

    found = corpus(reader="mine.py:Toy", gain=0.02, units="mV", events=["b"], window=0.5)
    assert found.x.shape == (40, 2, 50) and found.x.std() == pytest.approx(20, rel=0.05)
    for entry, message in [({"reader": "mine.py:Tyo"}, "no dataset 'Tyo'"), ({"gian": 1}, "Did you mean 'gain'")]:
        with pytest.raises(InputError, match=message):
            corpus(**{"reader": "mine.py:Toy"} | entry)
    (tmp_path / "mine.py").write_text(TOY.replace("self.gain *", "1 / 0 *"))
    with pytest.raises(InputError, match=r"mine.py, line 12: ZeroDivisionError"):
        corpus(reader="mine.py:Toy")


def test_a_bids_folder_as_mne_bids_writes_it(tmp_path):
    def write(subject, session, task, run, seed):
        raw = raw_of(noise(4, seed=seed), [*NAMES, "L1"], ["eeg"] * 3 + ["eog"], annotations=CUES)
        raw.info["bads"] = ["Cz"] if subject == "02" else []
        path = BIDSPath(subject, session, task, run=run, datatype="eeg", root=tmp_path)
        write_raw_bids(raw, path, format="BrainVision", allow_preload=True, event_id={"left": 1, "right": 2})

    for seed, place in enumerate([("01", "pre", "hands", 10), ("01", "pre", "hands", 2), ("02", "01", "hands", 1)]):
        write(*place, seed)
    corpus = load(BidsFolder(bids=tmp_path, **HANDS), signal="raw")
    assert (corpus.subjects, corpus.sessions, corpus.channels) == (["01", "02"], ["pre", "1"], ("C3", "CZ", "C4"))
    np.testing.assert_allclose(corpus.x[[0, 8]], [noise(4, seed=seed)[:3, 200:400] for seed in (1, 0)], atol=1e-3)
    assert corpus.label[:2].tolist() == ["left", "right"] and "CZ in all recordings of subject 02" in corpus.notes[0]

    write("01", "pre", "rest", 1, 9)
    with pytest.raises(InputError, match=r"holds the tasks hands, rest. Choose with 'task'"):
        load(BidsFolder(bids=tmp_path, **HANDS))
    assert len(load(BidsFolder(bids=tmp_path, task="hands", **HANDS), sessions=[1]).x) == 8
    assert load(BidsFolder(bids=tmp_path, label="task")).classes == ["hands", "rest"]
    (tmp_path / "participants.tsv").write_text("participant_id\tGroup\nsub-01\tpatient\nsub-02\tcontrol\n")
    assert load(BidsFolder(bids=tmp_path, task="hands", label="Group")).label[[0, -1]].tolist() == [
        "patient",
        "control",
    ]


def arrays(**changes):
    values = {"x": noise(18, 100).reshape(6, 3, 100), "y": [0.0, 1.0] * 3, "subject": ["b", "a", "b"] * 2}
    values |= {"sfreq": 100, "ch_names": ["C3", "EOG", "C4"], "session": "ses-02"} | changes
    return {key: value for key, value in values.items() if value is not None}


def test_arrays_are_grouped_by_subject_and_keep_their_order(tmp_path):
    np.savez(tmp_path / "a.npz", **arrays(tmin=-0.5))
    corpus = load(ArraysFile(arrays=tmp_path / "a.npz", clip=(0, 0.5)), signal="raw")
    np.testing.assert_allclose(corpus.x, arrays()["x"][[1, 4, 0, 2, 3, 5]][:, ::2, 50:], rtol=1e-6)
    assert (corpus.label.tolist(), corpus.sessions) == (list("100011"), [2]) and np.isnan(corpus.start).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sfreq": None}, "has no array 'sfreq'"),
        ({"session": None, "sessions": 1}, "Did you mean 'session'"),
        ({"x": np.zeros((6, 300))}, r"\(clips, channels, times\), not float64 \(6, 300\)"),
        ({"x": np.zeros((6, 100, 3))}, "3 channels, times"),
        ({"y": [0, 1]}, "one entry for each of 6 clips"),
        ({"y": [0, 1, np.nan] * 2}, "'y' is 'nan' for clip 3"),
        ({"subject": ["1", "01"] * 3}, "both '01' and '1'"),
        ({"y": np.array(list("ababab"), object)}, "'y' holds Python objects"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(tmp_path, changes, message):
    np.savez(tmp_path / "a.npz", **arrays(**changes))
    with pytest.raises(InputError, match=message):
        load(ArraysFile(arrays=tmp_path / "a.npz"))


def from_python(value, **keys):
    space = load_space(SPACE | {"datasets": {"mine": keys}}, datasets={"mine": value})
    return load(space.datasets["mine"], signal="raw")


def test_epochs_from_python_name_their_subjects_by_key_or_by_metadata():
    one, two = (mne.Epochs(raw_of(noise(seed=n), annotations=CUES), tmin=0, tmax=0.99, baseline=None) for n in (1, 2))
    assert from_python({"s1": one, "s2": two}, window=0.5).x.shape == (32, 3, 50) and not one.preload
    with pytest.raises(InputError, match="does not say whose each item is"):
        from_python([one, two])
    with pytest.raises(InputError, match="not a ndarray"):
        from_python(one.get_data())
    one.load_data().metadata = pd.DataFrame({"subject": [7] * 4 + [8] * 4, "session": ["pre", "post"] * 4})
    corpus = from_python(one)
    assert (corpus.subjects, corpus.sessions) == (["7", "8"], ["pre", "post"])
    np.testing.assert_allclose(corpus.x, one.get_data()[[0, 2, 1, 3, 4, 6, 5, 7]] * 1e6, rtol=1e-5)


@pytest.mark.parametrize("form", ["epochs", "decimated", "arrays", "made-up events"])
def test_epochs_that_overlap_are_known_to_in_every_form(form):
    onsets = np.array([1, 1.6, 2.4, 6, 6.5])
    raw = raw_of(noise(), annotations=zip(onsets, "ababa", strict=True))
    value = mne.Epochs(raw, tmin=-0.2, tmax=0.79, preload=True, decim=2 if form == "decimated" else 1)
    if form == "arrays":
        value = arrays(x=value.get_data() * 1e6, y=list("ababa"), subject=1)
    elif form == "made-up events":
        value = mne.EpochsArray(value.get_data(), value.info)
    corpus = from_python(value)
    np.testing.assert_allclose(np.maximum(corpus.stop[:-1] - corpus.start[1:], 0), [0.4, 0.2, 0, 0.5], atol=1e-9)


def test_made_up_events_do_not_make_epochs_overlap():
    events = np.array([(10 * n, 0, 1) for n in range(6)])
    assert np.isnan(from_python(mne.EpochsArray(arrays()["x"] * 1e-6, raw_of(noise()).info, events)).start).all()


def test_a_recordings_tables_sessions_may_be_names(tmp_path):
    for seed, name in enumerate("abc"):
        write_fif(tmp_path / f"{name}_raw.fif", raw_of(noise(seed=seed), annotations=CUES))
    (tmp_path / "r.csv").write_text("file,subject,session\na_raw.fif,1,pre\nb_raw.fif,1,ses-01\nc_raw.fif,1,post")
    dataset = RecordingsTable(recordings=tmp_path / "r.csv", **HANDS)
    assert load(dataset).sessions == ["pre", "1", "post"] and load(dataset, sessions=[1]).other_sessions == (
        "pre",
        "post",
    )
    task = {"target": "mine", "train_sessions": ["pre", "01"], "test_sessions": "ses-post"}
    space = load_space(SPACE | {"protocol": "cross-session", "datasets": {"mine": dataset}, "tasks": [task]})
    (trial,) = Plan(space, "float32").trials.values()
    assert set(trial.split.view.corpus.session[trial.split.test]) == {"post"} and trial.split.sizes == (16, 0, 8)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("moabb"), reason="needs MOABB")
def test_windows_equal_moabbs_get_data(real_eeg, tmp_path):
    command = [*sealed(), sys.executable, "-m", "tests.data.beside_moabb", real_eeg / "exoskeleton"]
    homes = {"HOME": str(tmp_path), "_MNE_FAKE_HOME_DIR": str(tmp_path), "MNE_DATA": str(tmp_path)}
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=os.environ | homes, capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-1:] == ["equal in 4 comparisons"], done.stderr[-3000:]

"""Reading DEAP, DREAMER, FACED, SEED-VII and SEED's raw EEG."""

import io
import json
import os
import pickle
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from cate_sweep.cli.data import app
from cate_sweep.data import BUILT_IN, simulate
from cate_sweep.data.pickles import load_arrays
from cate_sweep.data.registry import find_dataset
from cate_sweep.errors import InputError
from cate_sweep.preprocessing import load
from tests.data.emotion_files import deap, dreamer, dreamer_subject, noise, seed_raw, seed_vii, write

PLANTED = 7777.0


def planted_at(corpus):
    """The subject, session, clip, class, channel, window and last index of the one planted value."""
    ((row, channel, last),) = np.argwhere(corpus.x == PLANTED)
    place = corpus.subject[row], corpus.session[row], corpus.clip[row], corpus.label[row]
    return *place, corpus.channels[channel], corpus.window[row], last


def clip_labels(corpus):
    return " ".join(corpus.label[corpus.window == 0])


def check(folder):
    return CliRunner().invoke(app, ["check", str(folder), "--json"])


@pytest.mark.parametrize("file", ["data_preprocessed_python/s{:02}.dat", "data_preprocessed_matlab/s{:02}.mat"])
def test_deap_puts_each_value_in_its_place(tmp_path, file):
    subject = deap()
    subject["data"][1, 18, 384 + 128 + 5] = PLANTED
    write(tmp_path / file.format(17), subject, protocol=2)
    write(tmp_path / file.format(3), deap(seed=1))
    corpus = load("deap", root=tmp_path, signal="raw")
    assert planted_at(corpus) == ("17", 1, 2, "high", "FZ", 1, 5)
    assert (corpus.subjects, corpus.x.shape, corpus.rate, corpus.simulated) == (["3", "17"], (16, 32, 128), 128, False)
    assert load("deap", root=tmp_path, signal="raw", resample=64, window=2, channels=["Cz"]).x.shape == (8, 1, 128)
    with pytest.raises(InputError, match="Use subtract_baseline"):
        load("deap", root=tmp_path, baseline=[-3, 0])


def test_dreamer_puts_each_value_in_its_place(tmp_path):
    third = dreamer_subject(seed=1)
    third["EEG"]["stimuli"][2, 0][3 * 128 + 9, 6] = PLANTED
    write(tmp_path / "DREAMER.mat", dreamer([dreamer_subject(), np.empty((0, 0)), third]))
    corpus = load("dreamer", root=tmp_path, signal="raw")
    assert planted_at(corpus) == ("3", 1, 3, "high", "O1", 3, 9)
    assert (corpus.subjects, corpus.x.shape) == (["1", "3"], (2 * (2 + 3 + 4), 14, 128))


def test_faced_puts_each_value_in_its_place(tmp_path):
    features, x = noise(28, 32, 3, 5), noise(28, 32, 500)
    features[16, 11, 2, 4] = x[12, 29, 250 + 7] = PLANTED
    write(tmp_path / "EEG_Features/DE/sub000.pkl.pkl", features)
    write(tmp_path / "EEG_Features/DE/sub122.pkl", noise(28, 32, 3, 5, seed=1))
    write(tmp_path / "EEG_Features/PSD/sub000.pkl.pkl", np.exp(noise(28, 32, 3, 5)))
    corpus = load("faced", root=tmp_path)
    assert planted_at(corpus) == ("0", 1, 17, "amusement", "CZ", 2, 4)
    assert (corpus.subjects, corpus.x.shape) == (["0", "122"], (2 * 28 * 3, 30, 5))
    by_valence = clip_labels(load(find_dataset("faced")(by_valence=True), root=tmp_path))
    assert by_valence.split()[:28] == ["negative"] * 12 + ["neutral"] * 4 + ["positive"] * 12

    write(tmp_path / "Processed_data/sub007.pkl", x)
    corpus = load("faced", root=tmp_path, signal="raw")
    assert planted_at(corpus) == ("7", 1, 13, "neutral", "O2", 1, 7)
    assert any("DE: not read" in note for note in corpus.notes)
    referenced = load("faced", root=tmp_path, signal="raw", reference=["A1", "A2"])
    np.testing.assert_allclose(referenced.x[0], x[0, :30, :250] - x[0, 30:, :250].mean(axis=0), atol=1e-4)


def test_seed_vii_puts_each_value_in_its_place(tmp_path):
    subject = seed_vii()
    subject["de_LDS_47"][1, 3, 27] = PLANTED
    write(tmp_path / "EEG_features/12.mat", subject)
    write(tmp_path / "EEG_features/2.mat", seed_vii(seed=1, clips=range(1, 21)))
    write(tmp_path / "EYE_features/12.mat", {"1": noise(2, 33)})
    write(tmp_path / "continuous_labels/5.mat", {"1": noise(1, 2)})
    corpus = load("seed-vii", root=tmp_path)
    assert planted_at(corpus) == ("12", 3, 7, "fear", "CZ", 1, 3)
    assert clip_labels(corpus).startswith("positive neutral disgust negative anger anger negative disgust neutral")
    classes, clips = np.unique(corpus.label[(corpus.subject == "12") & (corpus.window == 0)], return_counts=True)
    assert dict(zip(classes, clips, strict=True)) == dict.fromkeys(classes, 12) | {"neutral": 8} and len(classes) == 7


def test_raw_seed_puts_each_value_in_its_place(tmp_path):
    session = seed_raw()
    session["jl_eeg11"][61, 2 * 200 + 3] = PLANTED
    write(tmp_path / "Preprocessed_EEG/2_20140413.mat", session)
    write(tmp_path / "Preprocessed_EEG/10_20131130.mat", seed_raw("ww", seed=1))
    corpus = load("seed-raw", root=tmp_path, signal="raw")
    assert planted_at(corpus) == ("2", 2, 11, "neutral", "CB2", 2, 3)
    assert clip_labels(corpus).startswith("positive neutral negative negative") and corpus.x.shape == (60, 62, 200)
    found = check(tmp_path)
    assert found.exit_code == 0 and list(json.loads(found.stdout)) == ["seed-raw"]
    with pytest.raises(InputError, match="read it as the dataset seed-raw"):
        load("seed", root=tmp_path)


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("deap", {}, "low high high high"),
        ("deap", {"tie": "low"}, "low high low high"),
        ("deap", {"threshold": 6.5}, "low high low low"),
        ("deap", {"rating": "arousal"}, "high low high low"),
        ("deap", {"rating": "liking"}, "high high high low"),
        ("dreamer", {}, "low high high"),
        ("dreamer", {"tie": "low", "threshold": None}, "low low high"),
        ("dreamer", {"rating": "arousal"}, "high high low"),
        ("dreamer", {"rating": "dominance", "threshold": 4}, "low low high"),
    ],
)
def test_ratings_become_classes(tmp_path, name, parameters, expected):
    write(tmp_path / "s01.dat", deap(seconds=1))
    write(tmp_path / "DREAMER.mat", dreamer([dreamer_subject()]))
    assert clip_labels(load(find_dataset(name)(**parameters), root=tmp_path)) == expected


def test_the_baselines_mean_second_is_subtracted_from_each_second(tmp_path):
    data, person = deap(), dreamer_subject()
    write(tmp_path / "s01.dat", data)
    write(tmp_path / "DREAMER.mat", dreamer([person]))
    eeg = data["data"][0, :32]
    for name, baseline, clip in [
        ("deap", eeg[:, :384], eeg[:, 384:]),
        ("dreamer", person["EEG"]["baseline"][0, 0].T, person["EEG"]["stimuli"][0, 0].T),
    ]:
        second = (baseline[:, :128] + baseline[:, 128:256] + baseline[:, 256:]) / 3
        corpus = load(find_dataset(name)(subtract_baseline=True), root=tmp_path, signal="raw")
        np.testing.assert_allclose(corpus.x[:2], [clip[:, :128] - second, clip[:, 128:] - second], atol=1e-4)


def test_a_download_may_lie_there_twice_if_both_agree(tmp_path):
    for file in "a/s01.dat", "b/s01.dat", "c/s01.mat":
        write(tmp_path / file, deap())
    write(tmp_path / "c/s02.mat", deap(seed=1))
    (tmp_path / "data_original").mkdir()
    (tmp_path / "data_original/s03.bdf").write_bytes(b"\xffBIOSEMI")
    assert len(load("deap", root=tmp_path).x) == 2 * 4 * 2
    write(tmp_path / "b/s01.dat", deap(seed=2))
    with pytest.raises(InputError, match="both subject 1, session 1, but they differ"):
        load("deap", root=tmp_path)


@pytest.mark.parametrize("protocol", range(6))
def test_pickled_arrays_are_those_that_python_would_load(tmp_path, protocol):
    x = noise(2, 3, 4)
    arrays = {"c": x, "f": x.T, "mixed": x.swapaxes(0, 1), "big": x.astype(">f4"), "whole": x.astype("i2")}
    found = load_arrays(tmp_path, io.BytesIO(pickle.dumps(arrays, protocol)))
    np.testing.assert_equal(found, arrays)


@pytest.mark.filterwarnings("ignore:.*numpy.core", "ignore:.*align should be passed")
def test_the_simulators_pickles_are_real_ones(demo):
    with (demo / "deap/DEAP/data_preprocessed_python/s01.dat").open("rb") as file:
        arrays = pickle.load(file, encoding="latin1")
    corpus = load("deap", root=demo / "deap", signal="raw")
    np.testing.assert_array_equal(corpus.x[0], arrays["data"][0, :32, 384:512].astype("float32"))


@pytest.mark.parametrize(("name", "file"), [("deap", "s01.dat"), ("faced", "Processed_data/sub000.pkl")])
def test_a_pickle_runs_nothing(tmp_path, name, file):
    class Calls:
        def __init__(self, *call):
            self.call = call

        def __reduce__(self):
            return self.call

    makes_folder = Calls(os.mkdir, (str(tmp_path / "ran"),))
    objects_from_bytes = Calls(np.ndarray, ((1,), np.dtype(object), b"\x01" * 8))
    for value in makes_folder, deap() | {"data": makes_folder}, np.array([None]), objects_from_bytes, {"data": "text"}:
        write(tmp_path / file, value)
        with pytest.raises(InputError, match=f"{file}: its pickle holds .*only arrays"):
            load(name, root=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["deap", "dreamer", "faced", "seed-vii", "seed-raw"])
def test_a_truncated_file_is_named(demo, tmp_path, name):
    files = sorted(path for path in (demo / name).rglob("*") if path.is_file())[:2]
    path, *_ = [shutil.copy(file, tmp_path) for file in files]
    for size in files[0].stat().st_size - 9, 200, 0:
        os.truncate(path, size)
        with pytest.raises(InputError, match=f"{files[0].name}: .*damaged"):
            load(name, root=tmp_path)


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("deap", {"data_original/s01.bdf": b"\xffBIOSEMI"}, "s01.bdf: is an original BDF"),
        ("deap", {"s01.dat": deap(), "s02.dat": b"\xffBIOSEMI"}, "s02.dat: is an original BDF"),
        ("deap", {"s01.dat": deap() | {"data": noise(4, 48, 640)}}, r"its data is \(4, 48, 640\)"),
        ("deap", {"s01.dat": deap(valence=[2, np.nan])}, "clip 2: its valence is nan"),
        ("dreamer", {"DREAMER.mat": {"data": 1}}, "lacks the variable DREAMER"),
        ("faced", {"EEG_Features/PSD/sub000.pkl.pkl": noise(28, 32, 2, 5)}, r"PSD: holds .*\(PSD\)"),
        ("faced", {"DE/sub000.pkl.pkl": noise(28, 32, 2, 5) ** 2}, r"by the spread .*\(PSD\)"),
        ("faced", {"features/sub000.pkl": noise(28, 32, 2, 5)}, "only their folder tells"),
        ("seed-vii", {"EYE_features/1.mat": {"1": noise(2, 33)}}, "1.mat: .*eye-movement"),
        ("seed-vii", {"1.mat": seed_vii(), "2.mat": {"1": noise(2, 33)}}, "2.mat: .*eye-movement"),
        ("seed-vii", {"1.mat": seed_vii(clips=range(1, 20))}, "lacks the variable de_LDS_20"),
        ("seed-raw", {"someone_20131027.mat": {"s_eeg1": noise(62, 9)}}, "a name in place of the subject's number"),
        ("seed-raw", {"1_20131027.mat": {"s_eeg1": noise(62, 9)}}, "for each of the clips 1 to 15"),
    ],
)
def test_the_wrong_files_are_refused_with_the_cause(tmp_path, name, files, message):
    for file, value in files.items():
        path = write(tmp_path / file, value)
        if isinstance(value, bytes):
            path.write_bytes(value)
    with pytest.raises(InputError, match=message) as refusal:
        load(name, root=tmp_path)
    assert str(refusal.value) in str(check(tmp_path).exception)


def test_large_corpora_are_simulated_in_full_only_when_named(tmp_path, monkeypatch):
    in_full = []
    for name in BUILT_IN:
        monkeypatch.setattr(
            find_dataset(name), "simulate", lambda _, small, seed, name=name: small or in_full.append(name)
        )
    simulate(tmp_path)
    simulate(tmp_path, ["deap"])
    assert in_full == ["seed", "seed-iv", "seed-v", "seed-vii", "bci-iv-2a", "bci-iv-2b", "deap"]

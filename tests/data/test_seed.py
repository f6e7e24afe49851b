import pickle
import shutil

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from cate_sweep.errors import InputError
from cate_sweep.preprocessing import load
from tests.support import plan_of, toy_space

# Written out apart from the package's own tables, so that a slip in either shows.
SEED_LABELS = "positive neutral negative negative neutral positive negative neutral positive positive"
IV_SESSION_2 = [55, 25, 34, 36, 53, 27, 34, 46, 34, 20, 60, 12, 36, 27, 44, 15, 46, 49, 45, 10, 37, 44, 24, 19]


def write_mat(path, windows=(3,) * 15, seed=0, bands_last=True):
    rng = np.random.default_rng(seed)
    clips = {f"de_LDS{n}": rng.normal(20, 2, (62, length, 5)) for n, length in enumerate(windows, 1)}
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = {key: clip if bands_last else clip.swapaxes(1, 2) for key, clip in clips.items()}
    savemat(path, {**stored, "de_movingAve1": np.zeros((62, 3, 5))}, do_compression=True)
    return np.concatenate(list(clips.values()), axis=1).swapaxes(0, 1).astype("float32")


def write_npz(path, width=310, protocol=3, spoil=lambda data: data):
    rng = np.random.default_rng(0)
    data = {key: rng.normal(6, 2, (2, width)) for key in range(45)}
    label = {key: np.full(2, float(key % 5)) for key in range(45)}
    path.parent.mkdir(parents=True, exist_ok=True)
    pickled = pickle.dumps(spoil(data), protocol)
    if protocol == 3:  # as the release, which NumPy 1 wrote
        pickled = pickled.replace(b"numpy._core.", b"numpy.core.")
    np.savez(path, data=pickled, label=pickle.dumps(label, protocol))
    return data


def clip_labels(corpus):
    return corpus.label[corpus.window == 0].tolist()


@pytest.mark.parametrize(
    "folder", ["SEED/ExtractedFeatures", "SEED/SEED_EEG/SEED_EEG/ExtractedFeatures_1s", "mine/1", "."]
)
def test_seed_is_found_in_every_layout(tmp_path, folder):
    tenth = write_mat(tmp_path / folder / "10_20131130.mat", seed=1)
    second = write_mat(tmp_path / folder / "2_20140404.mat", seed=2)
    write_mat(tmp_path / "SEED/ExtractedFeatures_4s/2_20140404.mat", seed=3)
    write_mat(tmp_path / "iv/1/2_20150915.mat", (2,) * 24)
    (raw := tmp_path / "SEED/Preprocessed_EEG").mkdir()
    savemat(raw / "2_20140404.mat", {f"jl_eeg{n}": np.ones((62, 9)) for n in range(1, 16)})
    (tmp_path / folder / "._2_20140404.mat").write_bytes(b"left by macOS")
    corpus = load("seed", root=tmp_path)
    assert (corpus.subjects, corpus.sessions, corpus.simulated, corpus.window_seconds) == (["2", "10"], [1], False, 1)
    np.testing.assert_array_equal(corpus.x, np.concatenate([second, tenth]))
    assert clip_labels(corpus)[:10] == SEED_LABELS.split()
    assert corpus.clip[:4].tolist() == [1, 1, 1, 2] and corpus.window[:4].tolist() == [0, 1, 2, 0]
    assert (corpus.channels[27], corpus.channels[36], len(corpus.channels)) == ("CZ", "CPZ", 62)


def test_a_partial_download_keeps_its_session_numbers(tmp_path):
    write_mat(tmp_path / "1_20131107.mat")
    assert load("seed", root=tmp_path).sessions == [3]
    with pytest.raises(InputError, match=r"no session 1\. Sessions present: 3"):
        load("seed", root=tmp_path, sessions=[1])


def test_unknown_dates_are_ranked(tmp_path):
    later, _ = write_mat(tmp_path / "1_20200301.mat", seed=1), write_mat(tmp_path / "1_20200101.mat", seed=2)
    np.testing.assert_array_equal(load("seed", root=tmp_path, sessions=[2]).x, later)


@pytest.mark.parametrize("bands_last", [True, False])
def test_the_four_second_features_are_announced(tmp_path, caplog, bands_last):
    expected = write_mat(tmp_path / "ExtractedFeatures_4s/1_20131027.mat", bands_last=bands_last)
    corpus = load("seed", root=tmp_path)
    np.testing.assert_array_equal(corpus.x, expected)
    assert corpus.window_seconds == 4 and "only SEED's 4 s features" in caplog.text


def test_two_copies_must_agree(tmp_path):
    write_mat(tmp_path / "a/1_20131027.mat")
    write_mat(tmp_path / "b/1_20131027.mat")
    assert len(load("seed", root=tmp_path).x) == 45
    write_mat(tmp_path / "b/1_20131027.mat", seed=1)
    with pytest.raises(InputError, match="both subject 1, session 1, but they differ"):
        load("seed", root=tmp_path)


def test_one_file_under_two_subjects_is_refused_where_they_would_be_on_two_sides(tmp_path):
    write_mat(tmp_path / "1_20131027.mat")
    write_mat(tmp_path / "7_20131027.mat")
    write_mat(tmp_path / "2_20140404.mat", seed=1)
    space = {"protocol": "leave-one-subject-out", "method": "linear", "tasks": [{"target": "seed"}], "params": {}}
    with pytest.raises(InputError, match="the same window"):
        plan_of(toy_space(tmp_path, data=str(tmp_path), **space))


def test_seed_iv_has_each_sessions_labels(tmp_path):
    write_mat(tmp_path / "2/1_20200101.mat", IV_SESSION_2)
    corpus = load("seed-iv", root=tmp_path)
    assert clip_labels(corpus)[:4] == ["fear", "negative", "positive", "neutral"]
    assert (corpus.sessions, len(corpus.x), corpus.window_seconds) == ([2], 832, 4)


@pytest.mark.parametrize(("name", "windows"), [("1_20200101.mat", IV_SESSION_2), ("1_20161125.mat", (2,) * 24)])
def test_seed_iv_in_the_wrong_folder_is_refused(tmp_path, name, windows):
    write_mat(tmp_path / "1" / name, windows)
    with pytest.raises(InputError, match=r"folder of session 1.* is session 2"):
        load("seed-iv", root=tmp_path)


@pytest.mark.parametrize("name", ["seed", "seed-iv", "seed-v"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.63, 0.999])
def test_a_truncated_file_is_named(copy_of, name, kept):
    root = copy_of(name)
    victim = min(root.rglob("2_*"))
    victim.write_bytes(victim.read_bytes()[: int(victim.stat().st_size * kept)])
    with pytest.raises(InputError, match=rf"{victim.name}: cannot be read"):
        load(name, root=root)


def test_a_damaged_file_stops_only_its_own_corpus(copy_of, tmp_path):
    copy_of("seed")
    min(copy_of("seed-iv").rglob("2_*")).write_bytes(b"")
    assert len(load("seed", root=tmp_path).subjects) == 6


def test_nan_is_named_by_clip_and_channel(tmp_path):
    write_mat(path := tmp_path / "1_20131027.mat")
    variables = {key: value for key, value in loadmat(path).items() if key.startswith("de")}
    variables["de_LDS7"][2, 1, 0] = np.nan
    savemat(path, variables)
    with pytest.raises(InputError, match=r"1_20131027.mat: clip 7 has NaN .* FP2"):
        load("seed", root=tmp_path)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_seed_v_is_channel_major(tmp_path, protocol):
    data = write_npz(tmp_path / "EEG_DE_features/EEG_DE_features/3_123.npz", protocol=protocol)
    write_npz(tmp_path / "Eye_movement_features/3_123.npz", width=33)
    corpus = load("seed-v", root=tmp_path, sessions=[2])
    assert corpus.x[3, 7, 2] == np.float32(data[16][1, 7 * 5 + 2])
    assert clip_labels(corpus)[:5] == ["disgust", "fear", "negative", "neutral", "positive"]
    assert corpus.subjects == ["3"] and corpus.clip[[0, -1]].tolist() == [1, 15]


@pytest.mark.parametrize("among_eeg", [False, True])
def test_eye_movements_are_refused(tmp_path, among_eeg):
    write_npz(tmp_path / "1_123.npz", width=33)
    if among_eeg:
        write_npz(tmp_path / "2_123.npz")
    with pytest.raises(InputError, match=r"1_123.npz: .*eye-movement"):
        load("seed-v", root=tmp_path)


def test_a_pickle_runs_nothing(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return shutil.os.mkdir, (str(tmp_path / "ran"),)

    for spoil in (lambda data: data | {0: MakesFolder()}, lambda data: data | {0: "text"}, list):
        write_npz(tmp_path / "1_123.npz", spoil=spoil)
        with pytest.raises(InputError, match="only arrays"):
            load("seed-v", root=tmp_path)
    np.savez(tmp_path / "1_123.npz", data=np.array(MakesFolder()))
    with pytest.raises(InputError, match="only arrays"):
        load("seed-v", root=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("seed", {"root": None}, r"--data DIR.*--demo"),
        ("seed", {}, "found no seed files"),
        ("seed_iv", {}, "Did you mean 'seed-iv'"),
    ],
)
def test_what_cannot_be_loaded_says_why(tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        load(name, **{"root": tmp_path, **options})


@pytest.mark.parametrize(
    ("options", "message"), [({"signal": "raw"}, "features only"), ({"lowpass": 30}, "'lowpass' needs raw EEG")]
)
def test_features_cannot_serve_as_raw_eeg(demo, options, message):
    with pytest.raises(InputError, match=message):
        load("seed-iv", root=demo, **options)

import mne
import numpy as np
import pytest
from scipy.io import savemat

from cate_sweep.data.bci.download import Bci2a
from cate_sweep.data.simulator.gdf import write_gdf
from cate_sweep.errors import InputError
from cate_sweep.preprocessing import CorpusLoader, Preprocessing, load

LAYOUTS = {"bci-iv-2a": (22, 500, "A01T", "A01T"), "bci-iv-2b": (3, 750, "B0101T", "B01T")}


def run(channels, cue, trials=2, seed=0):
    """Noise with an impulse at each cue and a loud EOG, and the samples at which the trials start."""
    starts = 130 + 2000 * np.arange(trials)
    x = np.random.default_rng(seed).normal(0, 5, (starts[-1] + 2000, channels + 3))
    x[starts + cue, :channels] = 90
    x[:, channels:] = 400
    return x, starts


def save_gdf(path, x, starts, cue, codes, extra=()):
    names = ["EEG"] * (x.shape[1] - 3) + ["EOG-left", "EOG-central", "EOG-right"]
    events = [(start, 768) for start in starts] + list(zip(starts + cue, codes, strict=True))
    write_gdf(path, x, 250, names, [*events, *extra])


def save_bnci(path, runs, calibrations=0):
    empty = {"X": runs[0][0], "trial": np.zeros((0, 0)), "y": np.zeros((0, 0)), "fs": 250}
    blocks = [{"X": x, "trial": at[:, None] + 1, "y": np.arange(len(at))[:, None] % 2 + 1, "fs": 250} for x, at in runs]
    savemat(path, {"data": np.array([[empty] * calibrations + blocks], dtype=object)})


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("container", ["gdf", "mat"])
def test_an_impulse_at_the_cue_lands_on_sample_zero(tmp_path, name, container):
    channels, cue, gdf, mat = LAYOUTS[name]
    x, starts = run(channels, cue)
    if container == "gdf":
        save_gdf(tmp_path / f"{gdf}.gdf", x, starts, cue, [769, 770], extra=[(starts[0], 1023)])
    else:
        more = [run(channels, cue, seed=seed) for seed in (1, 2)] if name == "bci-iv-2b" else []
        save_bnci(tmp_path / f"{mat}.mat", [(x, starts), *more])
    corpus = load(name, root=tmp_path, sessions=[1], signal="raw")
    assert corpus.x.shape == (2, channels, 1000) and corpus.rate == 250
    assert (corpus.x.argmax(axis=2) == 0).all()
    np.testing.assert_allclose(corpus.x[1], x[starts[1] + cue :][:1000, :channels].T, atol=0.03)
    assert corpus.label.tolist() == ["left", "right"]


@pytest.mark.parametrize("extra", [[], [(0, 276), (50, 277), (90, 1072)]])
def test_cues_are_chosen_by_code_whatever_else_a_file_has(tmp_path, extra):
    save_gdf(tmp_path / "A04T.gdf", *run(22, 500, 4), 500, [772, 771, 770, 769], extra)
    corpus = load("bci-iv-2a", root=tmp_path)
    assert corpus.label.tolist() == ["tongue", "feet", "right", "left"]
    assert (corpus.subjects, corpus.x.shape, corpus.sessions_split) == (["4"], (4, 22, 5), ((1,), (2,)))


@pytest.mark.parametrize("calibrations", [1, 3])
def test_calibration_runs_are_skipped_by_emptiness(tmp_path, calibrations):
    save_bnci(tmp_path / "A04E.mat", [run(22, 500, seed=seed) for seed in range(3)], calibrations)
    corpus = load("bci-iv-2a", root=tmp_path)
    assert corpus.clip.tolist() == [1, 2, 3, 4, 5, 6] and corpus.sessions == [2] and not corpus.simulated


def test_2b_sessions_have_any_number_of_clips(tmp_path):
    save_bnci(tmp_path / "B02T.mat", [run(3, 750, trials, trials) for trials in (2, 3, 4)])
    save_bnci(tmp_path / "B02E.mat", [run(3, 750, trials, trials) for trials in (5, 6)])
    corpus = load("bci-iv-2b", root=tmp_path)
    assert np.bincount(corpus.session).tolist() == [0, 2, 3, 4, 5, 6]
    assert corpus.sessions_split == ((1, 2, 3), (4, 5))


def test_an_evaluation_session_needs_its_label_file(tmp_path):
    save_gdf(tmp_path / "A01E.gdf", *run(22, 500), 500, [783, 783])
    with pytest.raises(InputError, match=r"A01E.gdf: .*true_labels.zip"):
        load("bci-iv-2a", root=tmp_path)
    (labels := tmp_path / "true_labels").mkdir()
    for codes, expected in [([4, 1], ["tongue", "left"]), ([2, 3], ["right", "feet"])]:
        savemat(labels / "A01E.mat", {"classlabel": np.array(codes, dtype="uint8")[:, None]})
        assert load("bci-iv-2a", root=tmp_path).label.tolist() == expected
    for codes, message in [([1, 2, 3], "2 cues, but .* 3 labels"), ([0, 1], "has the class 0")]:
        savemat(labels / "A01E.mat", {"classlabel": codes})
        with pytest.raises(InputError, match=message):
            load("bci-iv-2a", root=tmp_path)


@pytest.mark.parametrize(
    ("variables", "message"),
    [({"classlabel": [1, 2]}, "only class labels"), ({"data": np.ones((9, 22, 2)), "label": [1, 2]}, "exported")],
)
def test_the_other_files_called_a01t_are_no_recordings(tmp_path, variables, message):
    savemat(tmp_path / "A01T.mat", variables)
    with pytest.raises(InputError, match=message):
        load("bci-iv-2a", root=tmp_path)
    save_gdf(tmp_path / "A01T.gdf", *run(22, 500), 500, [769, 770])
    assert len(load("bci-iv-2a", root=tmp_path).x) == 2


def test_a_session_in_both_containers_is_read_once(tmp_path):
    save_gdf(tmp_path / "A01T.gdf", *run(22, 500), 500, [769, 770])
    save_bnci(tmp_path / "A01T.mat", [run(22, 500)])
    assert len(load("bci-iv-2a", root=tmp_path).x) == 2


def test_volts_are_named_but_not_converted(tmp_path):
    x, starts = run(22, 500)
    save_bnci(tmp_path / "A01T.mat", [(x * 1e-6, starts)])
    corpus = load("bci-iv-2a", root=tmp_path, signal="raw")
    assert corpus.x[0, 0, 0] == pytest.approx(90e-6) and "not that of scalp EEG" in corpus.notes[0]


@pytest.mark.parametrize("container", ["gdf", "mat"])
def test_gaps_and_the_end_cost_only_the_clips_that_they_touch(tmp_path, container):
    x, starts = run(22, 500, 4)
    x[starts[0] + 1500 :][:100] = x[starts[1] + 900 :][:100] = np.nan
    if container == "gdf":
        save_gdf(tmp_path / "A01T.gdf", x[:-501], starts, 500, [769, 770] * 2)
    else:
        save_bnci(tmp_path / "A01T.mat", [(x[:-501], starts)])
    corpus = load("bci-iv-2a", root=tmp_path, signal="raw")
    assert corpus.label.tolist() == ["left", "left"] and np.abs(corpus.x).max() < 91
    assert "gap" in corpus.notes[0] and "past its start or end" in corpus.notes[1]


@pytest.mark.parametrize("lost", [3, 20_000])
def test_a_truncated_gdf_is_named(tmp_path, lost):
    save_gdf(path := tmp_path / "A01T.gdf", *run(22, 500), 500, [769, 770])
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(InputError, match=r"A01T.gdf: cannot be read"):
        load("bci-iv-2a", root=tmp_path)


def test_simulated_clips_equal_mnes_epochs(demo):
    raw = mne.io.read_raw_gdf(next(demo.rglob("A02T.gdf")), verbose="error")
    events, _ = mne.events_from_annotations(raw, {"769": 0, "770": 1, "771": 2, "772": 3}, verbose="error")
    epochs = mne.Epochs(raw, events, tmin=0, tmax=3.996, baseline=None, picks=range(22), verbose="error")
    corpus = load("bci-iv-2a", root=demo, sessions=[1], signal="raw")
    np.testing.assert_allclose(corpus.x[corpus.subject == "2"], epochs.get_data(verbose="error") * 1e6, atol=1e-4)
    assert corpus.label[corpus.subject == "2"].tolist() == [
        ("left", "right", "feet", "tongue")[n] for n in events[:, 2]
    ]


@pytest.mark.parametrize("container", ["gdf", "mat"])
def test_flagged_clips_are_left_out_on_request(tmp_path, container):
    x, starts = run(22, 500, 3)
    if container == "gdf":
        save_gdf(tmp_path / "A01T.gdf", x, starts, 500, [769, 770, 769], extra=[(starts[1], 1023)])
    else:
        block = {"X": x, "trial": starts[:, None] + 1, "y": [[1], [2], [1]], "fs": 250, "artifacts": [[0], [1], [0]]}
        savemat(tmp_path / "A01T.mat", {"data": np.array([[block]], dtype=object)})
    assert load("bci-iv-2a", root=tmp_path).label.tolist() == ["left", "right", "left"]
    corpus = CorpusLoader("bci", Bci2a(drop_flagged=True), tmp_path).corpus(Preprocessing(), "raw")
    assert corpus.label.tolist() == ["left", "left"] and "1 clips that are flagged" in corpus.notes[0]


@pytest.mark.parametrize("container", ["gdf", "mat"])
def test_no_filter_runs_across_the_gap_between_two_runs(tmp_path, container):
    x, starts = run(22, 500)
    x[starts[0] + 1500 :][:100] = np.nan
    if container == "gdf":
        save_gdf(tmp_path / "A01T.gdf", x, starts, 500, [769, 770])
    else:
        save_bnci(tmp_path / "A01T.mat", [(x, starts)])
    corpus = load("bci-iv-2a", root=tmp_path, signal="raw", highpass=1, tmin=0.5)
    assert corpus.x.shape == (2, 22, 875) and np.abs(corpus.x).max() < 45

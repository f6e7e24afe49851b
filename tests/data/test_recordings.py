import mne
import numpy as np
import pytest
from scipy.signal import periodogram
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cate_sweep.data.channels import choose_channels
from cate_sweep.data.custom.recordings import RecordingsTable
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.errors import InputError
from cate_sweep.preprocessing import load
from cate_sweep.preprocessing.features import differential_entropy
from cate_sweep.preprocessing.unlabelled import NewData


def read(table, signal="features", sessions=None, **options):
    return load(RecordingsTable(recordings=table, **options), signal=signal, sessions=sessions)


@pytest.fixture
def table(tmp_path):
    def write(*rows, header="file,subject"):
        (tmp_path / "recordings.csv").write_text("\n".join([header, *rows]))
        return tmp_path / "recordings.csv"

    return write


def accuracy(x, label, train, test):
    model = make_pipeline(StandardScaler(), LogisticRegression())
    return model.fit(x[train].reshape(train.sum(), -1), label[train]).score(
        x[test].reshape(test.sum(), -1), label[test]
    )


@pytest.mark.parametrize(("rate", "times", "bands"), [(128, 256, 5), (250, 333, 5), (100, 50, 5), (64, 128, 4)])
def test_differential_entropy_equals_scipys(rate, times, bands):
    windows = np.random.default_rng(times).normal(40, 10, (3, 2, times))
    hertz, density = periodogram(windows, rate, "hann")
    edges = [(1, 4), (4, 8), (8, 14), (14, 31), (31, 50)][:bands]
    variance = np.stack([density[..., (low <= hertz) & (hertz < high)].sum(-1) * hertz[1] for low, high in edges], -1)
    np.testing.assert_allclose(differential_entropy(windows, rate), 0.5 * np.log(2 * np.pi * np.e * variance))


def test_eegmat_reaches_the_reference_scores(real_eeg):
    corpus = read(real_eeg / "eegmat/recordings.csv", window=2)
    assert corpus.x.shape == (960, 19, 5) and corpus.subjects == list(map(str, range(16)))
    assert {"T7", "P8", "FP1"} <= set(corpus.channels) and not corpus.simulated
    early, people = corpus.window < 20, [corpus.subject == subject for subject in corpus.subjects]
    within = np.mean([accuracy(corpus.x, corpus.label, own & early, own & ~early) for own in people])
    across = np.mean([accuracy(corpus.x, corpus.label, ~own, own) for own in people])
    assert within == pytest.approx(0.959, abs=0.03) and across == pytest.approx(0.563, abs=0.04)


def test_real_clips_equal_mnes_epochs(real_eeg):
    options = {"events": ("T1", "T2"), "clip": (-0.5, 3)}
    corpus = read(real_eeg / "eegmmidb/recordings.csv", "raw", [2], **options)
    raw = mne.io.read_raw(real_eeg / "eegmmidb/S001R08.edf", verbose="error")
    events, _ = mne.events_from_annotations(raw, {"T1": 1, "T2": 2}, verbose="error")
    epochs = mne.Epochs(raw, events, tmin=-0.5, tmax=3 - 1 / 160, baseline=None, verbose="error")
    np.testing.assert_allclose(corpus.x, epochs.get_data(verbose="error") * 1e6, atol=1e-4)
    assert corpus.label.tolist() == [f"T{code}" for code in events[:, 2]]
    assert corpus.channels[:2] == ("FC5", "FC3") and len(corpus.channels) == 64


def test_ssvep_reaches_the_reference_score(real_eeg):
    corpus = read(real_eeg / "ssvep/recordings.csv", "raw", events=("20Hz", "30Hz"), clip=(0, 3))
    hertz, density = periodogram(corpus.x, corpus.rate)
    x = np.log(np.stack([density[..., abs(hertz - flicker) <= 2].sum(-1) for flicker in (20, 30)], -1))
    assert len(x) == 6 * 32 and accuracy(x, corpus.label, corpus.session <= 4, corpus.session > 4) >= 0.98


def test_a_truncated_edf_is_refused(real_eeg, tmp_path, table):
    (tmp_path / "cut.edf").write_bytes((real_eeg / "eegmat/Subject00_1.edf").read_bytes()[:-9000])
    with pytest.raises(InputError, match=r"cut.edf: .*promises 60 s"):
        read(table("cut.edf,1"))


def test_a_truncated_fif_is_refused(write_fif, table):
    path = write_fif("a.fif", 0)
    whole = path.read_bytes()
    for kept in np.random.default_rng(0).uniform(0, 0.98, 12):
        path.write_bytes(whole[: int(len(whole) * kept)])
        with pytest.raises(InputError, match=r"a.fif: cannot be read"):
            read(table("a.fif,1"))


def test_a_window_depends_on_no_other_samples(write_fif, table):
    x = np.random.default_rng(0).normal(0, 10, (2, 512))
    write_fif("a.fif", x)
    before = read(table("a.fif,1")).x
    x[:, 128:256] += np.random.default_rng(1).normal(300, 100, (2, 128))
    write_fif("a.fif", x)
    assert (read(table("a.fif,1")).x != before).any(axis=(1, 2)).tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["EEG T3", "EEG A2-A1", "ECG ECG", "Fc5.", "T6..", "EEG FP1-REF", "M1", "VEO"], ["T7", "FC5", "P8", "FP1"]),
        (["COUNTER", "AF3", "GYROX", "CQ_AF3", "EEG:Cz", "C3-M2"], ["AF3", "CZ", "C3"]),
        (["EEG Fpz-Cz", "F7-T3", "EOG horizontal"], ["FPZ-CZ", "F7-T7"]),
        (["A1", "A2", "A3", "B1", "C3", "EXG1", "Status"], ["#A1", "#A2", "#A3", "#B1", "#C3"]),
        (["left", "right", "EMG"], ["LEFT", "RIGHT"]),
    ],
)
def test_channel_names(names, expected):
    assert list(choose_channels("file", names).scalp.values()) == expected


def test_files_are_aligned_by_channel_name_and_ordered(write_fif, table):
    x = np.random.default_rng(0).normal(0, 10, (3, 256))
    write_fif("a.fif", x, channels=("Cz", "T3", "O1"))
    write_fif("b.fif", 2 * x[[1, 0]], channels=("T7", "CZ"))
    write_fif("c.fif", 3 * x[:2], channels=("Cz", "T7"))
    corpus = read(table("a.fif,S10,rest", "b.fif,S2,task", "c.fif,S2,rest", header="file,subject,label"), "raw")
    assert (corpus.channels, corpus.subjects) == (("T7", "CZ"), ["S2", "S10"]) and "O1" in corpus.notes[0]
    assert corpus.clip.tolist() == [1, 1, 2, 2, 1, 1] and corpus.label[::2].tolist() == ["task", "rest", "rest"]
    np.testing.assert_allclose(corpus.x[::2], np.multiply.outer([2, 3, 1], x[[1, 0], :128]), rtol=1e-5)


def test_two_rates_share_features_but_not_raw_eeg(write_fif, table):
    write_fif("a.fif", 0, rate=64)
    write_fif("b.fif", 1)
    assert read(table("a.fif,1", "b.fif,2")).bands == ("delta", "theta", "alpha", "beta")
    with pytest.raises(InputError, match=r"64 Hz .* 128 Hz"):
        read(table("a.fif,1", "b.fif,2"), "raw")


@pytest.mark.parametrize(("scale", "units"), [(1e-6, None), (1, None), (1e6, None), (1e6, "uV"), (1e3, "mv"), (1, "V")])
def test_values_are_converted_only_by_stated_units(write_fif, table, scale, units):
    write_fif("a.fif", np.random.default_rng(0).normal(0, 10, (2, 1280)) * scale)
    corpus = read(table("a.fif,1"), "raw", units=units)
    assert corpus.x.std() == pytest.approx(10 if units else 10 * scale, rel=0.05)
    assert ["not that of scalp EEG" in note for note in corpus.notes] == ([] if units or scale == 1 else [True])


@pytest.mark.parametrize("trigger_channel", [False, True])
def test_an_impulse_at_the_event_lands_on_sample_zero(write_fif, table, trigger_channel):
    x = np.random.default_rng(0).normal(0, 1, (2, 1280))
    x[0, [192, 640, 1216]] = 50
    x[1] = 0
    x[1, [192, 640, 1216]] = np.array([1e6, 2e6, 1e6]) * trigger_channel
    events = [] if trigger_channel else [(1.5, "1"), (5, "2"), (9.5, "1")]
    write_fif("a.fif", x, channels=("C3", "STI 014"), types=["eeg", "stim"], events=events, first_sample=77)
    corpus = read(table("a.fif,1"), "raw", events=("1", "2"), clip=(0, 2))
    assert corpus.x.argmax(axis=2).tolist() == [[0], [0]] and corpus.label.tolist() == ["1", "2"]
    assert "left out 1 of 3 clips" in corpus.notes[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": ("left", "rihgt"), "clip": (0, 1)}, "no recording has the event 'rihgt'. Did you mean 'right'"),
        ({"events": ("lfet",), "clip": (0, 1)}, "none of the events lfet. Did you mean 'left'"),
        ({"events": ("left", "right")}, "'events' and 'clip' go together"),
        ({"clip": (0, 1)}, "'clip' counts from events"),
        (
            {"events": ("left",), "clip": (0, 3000)},
            "no clip of 'left' is left: the clip at 1 s runs 2991 s past the end",
        ),
        ({"window": 11}, "10 s is too short"),
        ({"window": 0.1}, "0.5 or more"),
        ({"sessions": [2]}, "Sessions present: 1"),
    ],
)
def test_options_that_do_not_fit_the_recording(write_fif, table, options, message):
    write_fif("a.fif", 0, events=[(1, "left"), (3, "right")])
    with pytest.raises(InputError, match=message):
        read(table("a.fif,1"), **options)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("./a.fif,2,1,task", "row 3: ./a.fif is already listed in row 2"),
        ("gone.fif,2,1,task", "row 3: there is no file"),
        ("b.fif,,1,task", "row 3: 'subject' is empty"),
        ("b.fif,2,1", "row 3: 'label' is empty"),
        ("b.fif,2,1,NA", "row 3: 'label' is NA"),
        ("b.fif,#REF!,1,task", "row 3: 'subject' is #REF!"),
        ("b.fif,2,,task", "row 3: 'session' is empty"),
        ("b.fif,01,1,task", "row 3: the subject '01' looks like '1' in row 2"),
        ("b.fif,2,1,Rest", "row 3: the label 'Rest' looks like 'rest'"),
        ("b.fif,2,1,task,hard", "row 3: has more cells"),
        ("nan.fif,2,1,task", "nan.fif: clip 1 has NaN or infinite values on channel C4"),
        ("recordings.csv,2,1,task", "recordings.csv: found no header with the columns of EEG channels"),
    ],
)
def test_a_bad_row_is_named(write_fif, table, tmp_path, row, message):
    write_fif("a.fif", 0)
    write_fif("b.fif", 1)
    write_fif("nan.fif", np.stack([np.arange(256.0), np.full(256, np.nan)]))
    with pytest.raises(InputError, match=message):
        read(table("a.fif,1,1,rest", row, header="file,subject,session,label"))


@pytest.mark.parametrize("column", ["sesion", "session_id", "Session No"])
def test_a_misnamed_column_is_not_passed_over(write_fif, table, column):
    write_fif("a.fif", 0)
    with pytest.raises(InputError, match="none named 'session'"):
        read(table("a.fif,1,2", header=f"file,subject,{column}"))


@pytest.mark.parametrize("signal", ["features", "raw"])
@pytest.mark.parametrize("cues", [{}, {"events": ("go",), "clip": (0, 4)}])
def test_a_new_recording_is_read_as_training_data_is(write_fif, table, signal, cues):
    path = write_fif("a.fif", 0, events=[(1, "go")])
    trained = read(table("a.fif,1"), signal, window=2, **cues)
    new = NewData(path, FileOptions(), FileOptions()).preprocessed(trained.origin)
    np.testing.assert_array_equal(new.x, trained.x)
    assert new.classes == [] and new.channels == trained.channels and len(new.x) == (2 if cues else 5)

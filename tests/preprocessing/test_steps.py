"""Each step of preprocessing, against MNE, SciPy or its definition."""

import mne
import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.signal import periodogram

from cate_sweep.data.custom.recordings import RecordingsTable
from cate_sweep.errors import InputError
from cate_sweep.preprocessing import load
from tests.data.files import CUES, HANDS, noise, raw_of, read, write_fif

CAP = ["Fp1", "Fp2", "F3", "F4", "Fz", "C3", "Cz", "C4", "P3", "P4", "O1", "O2"]
STEPS = {
    "band": ({"highpass": 4, "lowpass": 30}, lambda raw: raw.filter(4, 30, method="iir")),
    "highpass": ({"highpass": 0.5}, lambda raw: raw.filter(0.5, None, method="iir")),
    "lowpass": ({"lowpass": 20}, lambda raw: raw.filter(None, 20, method="iir")),
    "notch": ({"notch": 60, "highpass": 1}, lambda raw: raw.notch_filter(60).filter(1, None, method="iir")),
    "resample": ({"resample": 100}, lambda raw: raw.resample(100)),
    "average": (
        {"reference": "average", "channels": ["c4", "C3"]},
        lambda raw: raw.set_eeg_reference().pick(["C4..", "C3.."]),
    ),
    "reference": ({"reference": ["T9", "T10"]}, lambda raw: raw.set_eeg_reference(["T9..", "T10."])),
    "baseline": ({"baseline": [-0.5, 0]}, lambda raw: raw),
    "all": (
        {"highpass": 8, "lowpass": 32, "resample": 80, "reference": "average", "baseline": [None, 0]},
        lambda raw: raw.set_eeg_reference().filter(8, 32, method="iir").resample(80),
    ),
}


@pytest.fixture(autouse=True)
def quiet_mne():
    with mne.use_log_level("error"):
        yield


@pytest.fixture
def cued(tmp_path):
    return write_fif(tmp_path / "a_raw.fif", raw_of(noise(), annotations=CUES))


@pytest.mark.parametrize(("parameters", "by_hand"), STEPS.values(), ids=STEPS)
def test_real_windows_equal_mnes(real_eeg, parameters, by_hand):
    dataset = RecordingsTable(recordings=real_eeg / "eegmmidb/recordings.csv", events=["T1", "T2"], clip=(0, 4))
    corpus = load(dataset, sessions=[2], signal="raw", tmin=-0.5, tmax=3, **parameters)
    raw = by_hand(mne.io.read_raw(real_eeg / "eegmmidb/S001R08.edf", preload=True))
    events, _ = mne.events_from_annotations(raw, {"T1": 1, "T2": 2})
    epochs = mne.Epochs(
        raw, events, tmin=-0.5, tmax=3 - 1 / corpus.rate, baseline=parameters.get("baseline") and (None, 0)
    )
    np.testing.assert_allclose(corpus.x, epochs.get_data() * 1e6, atol=1e-3)
    assert corpus.x.flags.c_contiguous and corpus.x.dtype == np.float32


def test_a_filter_bank_stacks_its_copies_band_after_band(cued):
    bank = [(12.5, 13.5), (20, 22)]
    corpus = read(cued, parameters={"filter_bank": bank, "channels": ["C4", "C3"]}, **HANDS)
    raw = mne.io.read_raw(cued, preload=True).pick(["C4", "C3"])
    stacked = np.vstack([raw.copy().filter(*band, method="iir").get_data() for band in bank]) * 1e6
    np.testing.assert_allclose(corpus.x, [stacked[:, 100 * at :][:, :200] for at, _ in CUES], atol=1e-4)
    assert corpus.channels[1:3] == ("C3 12.5-13.5 Hz", "C4 20-22 Hz")


def test_epochs_are_filtered_each_on_its_own_as_in_mne(cued, tmp_path):
    epochs = mne.Epochs(mne.io.read_raw(cued), tmin=-0.5, tmax=1.49, baseline=None, preload=True)
    corpus = read(write_fif(tmp_path / "a-epo.fif", epochs), parameters={"highpass": 4, "resample": 50, "tmin": 0})
    expected = epochs.filter(4, None, method="iir").resample(50, pad="reflect_limited").crop(0).get_data()
    np.testing.assert_allclose(corpus.x, expected * 1e6, atol=1e-3)
    assert "distorts its edges" in corpus.notes[0]


def test_mastoids_can_be_the_reference_without_being_channels(tmp_path):
    x = noise(4)
    corpus = read(
        write_fif(tmp_path / "a_raw.fif", raw_of(x, ["M1", "C3", "M2", "C4"])), parameters={"reference": ["M1", "M2"]}
    )
    np.testing.assert_allclose(corpus.x[0], (x[[1, 3]] - x[[0, 2]].mean(0))[:, :100], atol=1e-4)


def test_chosen_bands_equal_scipys_periodogram(cued):
    corpus = read(cued, "features", {"bands": {"high": [20, 21], "low": [8, 13]}}, **HANDS)
    hertz, density = periodogram(read(cued, **HANDS).x, 100, "hann")
    variances = [density[..., (low <= hertz) & (hertz < high)].sum(-1) * hertz[1] for low, high in [(8, 13), (20, 21)]]
    np.testing.assert_allclose(corpus.x, 0.5 * np.log(2 * np.pi * np.e * np.stack(variances, -1)), atol=1e-5)
    assert corpus.bands == ("low", "high")


def test_tmin_and_tmax_crop_a_file_that_is_one_clip(cued):
    assert read(cued, parameters={"tmin": 10, "tmax": 17, "window": 2}, window=1).start.tolist() == [10, 12, 14]


def test_a_window_is_known_to_reach_as_far_as_its_baseline(cued):
    corpus = read(cued, parameters={"baseline": [-1, -0.5]}, **HANDS)
    assert (corpus.start[0], corpus.stop[0]) == (1, 4)


def study(folder, raws, **parameters):
    """Returns the raw corpus of recordings that are keyed by (subject, session, label)."""
    rows = ["file,subject,session,label"]
    for number, (place, raw) in enumerate(raws.items()):
        rows.append(",".join(map(str, [write_fif(folder / f"{number}_raw.fif", raw).name, *place])))
    (folder / "r.csv").write_text("\n".join(rows))
    return load(RecordingsTable(recordings=folder / "r.csv"), signal="raw", **parameters)


def test_euclidean_alignment_equals_its_definition_for_each_session(tmp_path):
    mixings = np.random.default_rng(0).normal(size=(3, 3, 3))
    places = [(1, 1, "a"), (1, 1, "b"), (1, 2, "a")]
    raws = {place: raw_of(mixings[n] @ noise(seed=n)) for n, place in enumerate(places)}
    plain, aligned = study(tmp_path, raws), study(tmp_path, raws, align="euclidean")
    for session in 1, 2:
        x = plain.x[plain.session == session]
        mean_covariance = np.mean([np.cov(window, bias=True) for window in x], axis=0)
        expected = fractional_matrix_power(mean_covariance, -0.5) @ x
        np.testing.assert_allclose(aligned.x[aligned.session == session], expected, atol=1e-4)
    # An average reference leaves one direction empty, whose rounding errors must not be blown up.
    x = study(tmp_path, raws, align="euclidean", reference="average").x[80:]
    np.testing.assert_allclose(np.linalg.eigvalsh(np.mean([np.cov(w, bias=True) for w in x], 0)), [0, 1, 1], atol=1e-4)


@pytest.mark.parametrize("fault", ["flat", "marked bad", "dies"])
def test_a_bad_channel_is_interpolated_in_all_of_that_subjects_recordings_as_mne_would(tmp_path, fault):
    raws = {place: raw_of(noise(12, seed=n), CAP) for n, place in enumerate([(1, 1, "a"), (1, 1, "b"), (2, 1, "a")])}
    if fault == "marked bad":
        raws[1, 1, "b"].info["bads"] = ["Cz"]
    else:
        raws[1, 1, "b"][6, 1000 if fault == "dies" else 0 :] = 3e-3
    corpus = study(tmp_path, raws)
    montage = next(name for name in ("colin27_1005", "standard_1005") if name in mne.channels.get_builtin_montages())
    for index, ((subject, _, _), raw) in enumerate(raws.items()):
        raw.info["bads"] = ["Cz"] if subject == 1 else []
        expected = raw.set_montage(montage).interpolate_bads(origin=(0, 0, 0.04)).get_data() * 1e6
        np.testing.assert_allclose(np.hstack(list(corpus.x[corpus.recording == index])), expected, atol=1e-3)
    assert len(corpus.notes) == 1 and "CZ in all recordings of subject 1" in corpus.notes[0]


def test_a_channel_that_is_bad_in_many_patients_is_left_out_since_its_repair_would_mark_them(tmp_path):
    raws = {(n, 1, "control" if n % 2 else "patient"): raw_of(noise(times=200, seed=n)) for n in range(20)}
    for subject, channel in (0, "Cz"), (2, "Cz"), (4, "C4"):
        raws[subject, 1, "patient"].info["bads"] = [channel]
    corpus = study(tmp_path, raws)
    assert corpus.channels == ("C3", "C4") and "unusable in 2 of 20" in corpus.notes[0] and "C4" in corpus.notes[1]


def test_a_channel_that_is_bad_in_every_subject_is_left_out(tmp_path):
    path = tmp_path / "sub-01_eeg.fif"
    (tmp_path / "sub-01_channels.tsv").write_text("name\ttype\tstatus\nC3\tEOG\tgood\nCz\tEEG\tbad\nC4\tEEG\tgood\n")
    corpus = read(write_fif(path, raw_of(noise())))
    assert corpus.channels == ("C4",) and "CZ, which is marked bad" in corpus.notes[0]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"lowpass": 50}, "a_raw.fif: 'lowpass' of 50 Hz must lie below 50 Hz"),
        ({"notch": 60}, "'notch' of 60 Hz must lie below"),
        ({"filter_bank": [[40, 55]]}, "'filter_bank' of 55 Hz"),
        ({"lowpass": 40, "resample": 50}, "above half the rate of 'resample'"),
        ({"bands": {"high": [40, 60]}}, "'high' reaches 60 Hz"),
        ({"bands": {"thin": [10.1, 10.2]}}, "resolve no frequency in the band 'thin'"),
        ({"highpass": 30, "lowpass": 8}, "must be below 'lowpass'"),
        ({"highpass": True}, "should be a number"),
        ({"channels": ["C5"]}, "no channel 'C5' for 'channels'"),
        ({"reference": "avg"}, "no channel 'avg' for 'reference'"),
        ({"tmin": 3}, "from 3 s to 2 s"),
        ({"window": 3}, "longer than its clips"),
        ({"baseline": [-50, 0]}, "before the start of the recording"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(cued, parameters, message):
    with pytest.raises(InputError, match=message):
        read(cued, "features", parameters, **HANDS)

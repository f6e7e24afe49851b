"""Channels, units and rates as amplifiers write them, and refusals that name the true cause."""

import struct

import mne
import numpy as np
import pandas as pd
import pytest

from cate_sweep.data.channels import choose_channels
from cate_sweep.data.custom.recordings import RecordingsTable
from cate_sweep.data.formats import mne_files
from cate_sweep.errors import InputError
from cate_sweep.preprocessing import load
from tests.data.files import (
    CUES,
    HANDS,
    NAMES,
    edf_signals,
    noise,
    raw_of,
    read,
    write_brainvision,
    write_edf,
    write_eeglab,
    write_fif,
    write_xdf,
)

NET = [f"{row}{n}" for row in ("L", "R", "Z", "LL", "RA") for n in range(1, 13)]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([*NET, "F3", "C4", "ECG"], [*NET, "F3", "C4"]),
        (
            ["C3:M2", "C4:M1", "O1:M2", "E1:M2", "E2:M2", "Chin", "Snore", "SpO2", "Flow", "Position"],
            ["C3", "C4", "O1"],
        ),
        (["C3A2", "C4A1", "O1A2", "LOC", "ROC", "Chin", "SaO2", "Flow"], ["C3", "C4", "O1"]),
        (["SaO2", "H.R.", "EEG(sec)", "EEG", "THOR RES", "POSITION", "LIGHT"], ["EEG(SEC)", "EEG"]),
        (["F8-T8", "T8-P8-0", "P8-O2", "T8-P8-1", "-", "VNS"], ["F8-T8", "T8-P8", "P8-O2"]),
        (["E1", "E2", "E3", "Cz"], ["#E1", "#E2", "#E3", "CZ"]),
        (
            ["Fp1", "Fp2", "Cz", "C3", "C4", "Oz", "SP1", "EEG Nose", "Joystick", "X1"],
            ["FP1", "FP2", "CZ", "C3", "C4", "OZ", "SP1", "NOSE"],
        ),
        (["Frontal", "Temporal", "Left leg", "PHOTIC-REF"], ["FRONTAL", "TEMPORAL"]),
    ],
)
def test_every_scalp_channel_is_kept_and_no_body_sensor(names, expected):
    assert list(choose_channels("file", names).scalp.values()) == expected


@pytest.mark.parametrize("montage", mne.channels.get_builtin_montages())
def test_no_electrode_of_any_cap_is_lost(montage):
    names = mne.channels.make_standard_montage(montage).ch_names
    names = [name for name in names if name not in ("T3", "T4", "T5", "T6")]  # the same sites as T7, T8, P7 and P8
    assert set(choose_channels("file", names).dropped) <= {"A1", "A2", "M1", "M2", "LPA", "RPA", "Ref"}


def test_the_user_has_the_last_word_on_channels(tmp_path):
    path = write_edf(tmp_path / "a.edf", [*edf_signals(noise(4), [*NAMES, "Vertex"]), ("L7", noise()[0], 100, "%")])
    corpus = read(path)
    assert (
        corpus.channels == ("C3", "CZ", "C4") and "Vertex, L7" in corpus.notes[0] and "eeg_channels" in corpus.notes[1]
    )
    assert read(path, eeg_channels=["C3", "vertex"]).channels == ("C3", "VERTEX")


def test_channels_that_are_all_called_eeg_are_kept_in_order(tmp_path):
    corpus = read(write_edf(tmp_path / "a.edf", edf_signals(x := noise(5), ["EEG-Fz", "EEG", "ECG", "EEG", "EEG-C3"])))
    assert corpus.channels == ("FZ", "#EEG-0", "#EEG-1", "C3")
    np.testing.assert_allclose(corpus.x[0], x[[0, 1, 3, 4], :100], atol=0.01)


def test_eeg_keeps_its_own_rate_beside_a_faster_channel(tmp_path):
    signals = [("C3", x := noise(1, 640)[0], 64, "uV"), ("ECG", noise(1, 5120)[0], 512, "uV")]
    path = write_edf(tmp_path / "a.edf", signals)
    np.testing.assert_allclose(read(path).x.ravel(), x, atol=0.01)
    assert read(path).rate == 64 and "gamma" not in read(path, "features").bands


@pytest.mark.parametrize(
    ("units", "factor", "stated", "note"),
    [
        (["nV"] * 3, 1e3, None, None),
        (["mV"] * 3, 1e-3, None, None),
        (["V", "v", "V"], 1e-6, None, None),
        (["uv", "UV", "uV"], 1, None, None),
        (["mV", "mV", ""], 1e-3, None, "the unit of C4, so mV is assumed"),
        ([""] * 3, 1, None, "so uV is assumed"),
        (["mV"] * 3, 1, "uV", None),
        (["uV"] * 3, 1, "µV", None),
    ],
)
def test_an_edfs_units(tmp_path, units, factor, stated, note):
    x = noise()
    signals = [(name, row * factor, 100, unit) for name, row, unit in zip(NAMES, x, units, strict=True)]
    corpus = read(write_edf(tmp_path / "a.edf", signals), units=stated)
    np.testing.assert_allclose(corpus.x[0], x[:, :100], atol=0.02)
    assert [note in each for each in corpus.notes] == ([True] if note else [])


def test_stated_units_are_those_of_the_stored_numbers(tmp_path):
    x = noise()
    for path in write_brainvision(tmp_path / "a.vhdr", x, unit="mV"), write_eeglab(tmp_path / "b.set", x, [("a", 1.0)]):
        np.testing.assert_allclose(read(path, units="uV").x[0], x[:, :100], rtol=1e-5)


def test_files_on_different_scales_are_refused_by_name_until_their_units_are_stated(tmp_path):
    write_fif(tmp_path / "a_raw.fif", raw_of(noise() + np.linspace(0, 6000, 4000)))  # drift is no other scale
    write_fif(tmp_path / "b_raw.fif", raw_of(noise(seed=1) * 1e3))
    table = tmp_path / "r.csv"
    table.write_text("file,subject\na_raw.fif,1\nb_raw.fif,2")
    with pytest.raises(InputError, match=r"b_raw.fif is \d+ times as large as .*a_raw.fif.*'units' column"):
        load(RecordingsTable(recordings=table))
    table.write_text("file,subject,units\na_raw.fif,1,\nb_raw.fif,2,mV")
    corpus = load(RecordingsTable(recordings=table), signal="raw")
    assert corpus.x[40:].std() == pytest.approx(20, rel=0.05) and not corpus.notes


def test_formats_that_need_their_own_reader_or_an_option(tmp_path):
    x = np.rint(noise() * 10) / 10
    accented = write_edf(tmp_path / "a.edf", edf_signals(x), [(1, "ferm?s")])
    accented.write_bytes(accented.read_bytes().replace(b"ferm?s", b"ferm\xe9s"))
    assert read(accented, events=["fermés"], clip=(0, 1)).start.tolist() == [1]
    header = struct.pack(">i6hi5hih", 4, 2020, 1, 1, 0, 0, 0, 0, 100, 3, 1, 0, 0, 4000, 0)
    (tmp_path / "egi.raw").write_bytes(header + x.T.astype(">f4").tobytes())
    (tmp_path / "nicolet.data").write_bytes(np.rint(x.T * 10).astype("<i2").tobytes())
    (tmp_path / "nicolet.head").write_text(
        "start_ts=2020-01-01 00:00:00.000\nnum_samples=4000\nsample_freq=100\nconversion_factor=0.1\n"
        "num_channels=3\nelec_names=[C3,Cz,C4]\npat_id=1\nadm_id=1\nrec_id=1\nduration_in_sec=40\n"
    )
    for name in "egi.raw", "nicolet.data":
        np.testing.assert_allclose(np.hstack(list(read(tmp_path / name).x)), x, atol=1e-4)


@pytest.mark.parametrize("form", ["fif", "eeglab"])
def test_an_epoched_file_brings_its_classes_and_its_clips(tmp_path, form):
    x, sides = noise(24, 200).reshape(8, 3, 200), ["left", "right"] * 4
    if form == "fif":
        events = np.array([(500 * n, 0, n % 2 + 1) for n in range(8)])
        epochs = mne.EpochsArray(x * 1e-6, raw_of(x[0]).info, events, 0, {"left": 1, "right": 2}, verbose="error")
        path = write_fif(tmp_path / "a-epo.fif", epochs)
        assert read(path, events={"two": 2}).label.tolist() == ["two"] * 4
    else:
        path = write_eeglab(tmp_path / "a.set", x.transpose(1, 2, 0), sides)
    np.testing.assert_allclose(read(path).x, x, rtol=1e-5)
    assert read(path).label.tolist() == sides
    np.testing.assert_allclose(read(path, events=["right"], clip=(0.5, 1.5)).x, x[1::2, :, 50:150], rtol=1e-5)
    with pytest.raises(InputError, match="runs 2 s past the end of its epoch"):
        read(path, clip=(2, 4))


def test_a_muse_export_is_read_with_its_markers_and_without_its_dropouts(tmp_path):
    x, names, marker = noise(5), ["TP9", "AF7", "AF8", "TP10", "Right AUX"], np.zeros(4000, int)
    marker[[200, 700, 1950, 2700]] = 1, 2, 1, 2
    frame = pd.DataFrame({"timestamps": 1.7e9 + np.arange(4000) / 100, **dict(zip(names, x, strict=True))})
    frame.loc[2000:, "timestamps"] += 3
    frame.assign(Marker0=marker).to_csv(path := tmp_path / "muse.csv", index=False)
    corpus = read(path, sfreq=100, events=[1, 2], clip=(0, 2))
    np.testing.assert_allclose(corpus.x, [x[:4, at:][:, :200] for at in (200, 700, 2700)], rtol=1e-6)
    for keys, message in ({}, "sfreq: 256.*about 100 Hz"), ({"sfreq": 256}, "does not fit"):
        with pytest.raises(InputError, match=message):
            read(path, **keys)


def test_a_mind_monitor_export_gives_only_its_raw_eeg(tmp_path):
    x, times = noise(2, 300), pd.date_range("2024-01-01", periods=300, freq="10ms")
    rows = [f"{time:%Y-%m-%d %H:%M:%S.%f},0.5,{a},{b},1," for time, a, b in zip(times, *x, strict=True)]
    rows.insert(50, f"{times[50]},,,,,/muse/elements/blink")
    (path := tmp_path / "a.csv").write_text("\n".join(["TimeStamp,Delta_TP9,RAW_TP9,RAW_AF7,HSI_TP9,Elements", *rows]))
    corpus = read(path, sfreq=100)
    assert corpus.channels == ("TP9", "AF7")
    np.testing.assert_allclose(np.hstack(list(corpus.x)), x, rtol=1e-6)


def test_an_openbci_export_states_its_rate(tmp_path):
    x = noise(2, 500)
    columns = "Sample Index, EXG Channel 0, EXG Channel 1, Accel Channel 0, Other, Other, Timestamp (Formatted)\n"
    rows = "".join(f"{n % 256}, {a}, {b}, 0.1, 192, 0, 2024-01-01 10:00:00\n" for n, (a, b) in enumerate(x.T))
    (path := tmp_path / "a.txt").write_text(f"%OpenBCI Raw EXG Data\n%Sample Rate = 250 Hz\n{columns}{rows}")
    np.testing.assert_allclose(read(path).x, [x[:, :250], x[:, 250:]], rtol=1e-6)


def test_xdf_markers_follow_the_time_stamps_across_lost_samples(tmp_path):
    pytest.importorskip("pyxdf")
    x, stamps = noise(4), 500 + np.arange(4000) / 100 + 0.6 * (np.arange(4000) >= 1800)
    path = write_xdf(tmp_path / "a.xdf", x, stamps, [(stamps[100 * at] + 0.002, side) for at, side in CUES])
    corpus = read(path, **HANDS)
    np.testing.assert_allclose(corpus.x, [x[:3, 100 * at :][:, :200] for at, _ in CUES if at != 17], rtol=1e-5)
    path.write_bytes(path.read_bytes()[:-999])
    with pytest.raises(InputError, match="truncated or damaged"):
        read(path)


def test_a_refusal_names_its_cause_and_blames_damage_only_where_there_is_some(tmp_path, monkeypatch):
    monkeypatch.setattr(mne_files, "find_spec", lambda name: None)
    write_brainvision(tmp_path / "whole.vhdr", noise())
    write_brainvision(tmp_path / "before.vhdr", noise()).rename(tmp_path / "after.vhdr")
    (tmp_path / "before.eeg").rename(tmp_path / "after.eeg")
    write_edf(tmp_path / "stages.edf", [], [(0, "Sleep stage W")])
    mne.write_events(tmp_path / "a-eve.fif", np.array([[1, 0, 1]]), verbose="error")
    for name, start in {
        "large.set": b"MATLAB 7.3 MAT-file",
        "ant.cnt": b"RIFF",
        "a.cdt": b"",
        "a.xdf": b"",
        "a.wav": b"",
    }.items():
        (tmp_path / name).write_bytes(start)
    causes = {
        "whole.eeg": "List its header, whole.vhdr",
        "after.vhdr": "after.vhdr: names the file before.eeg",
        "stages.edf": "annotations but no signals",
        "a-eve.fif": "neither a recording nor epochs",
        "large.set": "pip install pymatreader",
        "ant.cnt": "pip install antio",
        "a.cdt": "pip install curryreader",
        "a.xdf": "pip install pyxdf",
        "a.wav": "none of the formats that are read: EDF",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause) as refusal:
            read(tmp_path / name)
        assert "damaged" not in str(refusal.value)
    with pytest.raises(InputError, match=r"promises 8,000 samples.*damaged"):
        read(write_brainvision(tmp_path / "cut.vhdr", noise(), extra="DataPoints=8000\n"))

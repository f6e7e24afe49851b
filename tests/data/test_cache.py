import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from cate_sweep.data import array_files, demo_root
from cate_sweep.data.custom.features import FeatureTable
from cate_sweep.data.custom.recordings import RecordingsTable
from cate_sweep.data.formats import files
from cate_sweep.preprocessing import CorpusLoader, Preprocessing, load, pipeline


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CATE_SWEEP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_warm_load_imports_nothing_heavy(demo, tmp_path, write_fif):
    write_fif("a.fif", 0)
    (tmp_path / "r.csv").write_text("file,subject\na.fif,1")
    script = f"""
import sys
from cate_sweep.data import BUILT_IN, demo_root
from cate_sweep.preprocessing import load
corpora = [load(name, root=demo_root(BUILT_IN)) for name in BUILT_IN]
imported = set(sys.modules)
from cate_sweep.data.custom.recordings import RecordingsTable
load(RecordingsTable(recordings={str(tmp_path / "r.csv")!r}), highpass=1)
"""
    exec(script, {})
    script += "print({'pandas', 'torch'} & imported, {'mne', 'scipy'} & set(sys.modules), corpora[-1].sessions_split)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == "set() set() ((1, 2, 3), (4, 5))"


def test_a_change_that_keeps_size_and_date_is_seen(tmp_path):
    path = tmp_path / "table.csv"
    for value in range(5):
        path.write_text(f"subject,O1_alpha\n1,{value}")
        os.utime(path, (1e9, 1e9))
        assert load(FeatureTable(features=path)).x.item() == value


def test_a_change_beside_the_header_is_seen(tmp_path):
    (tmp_path / "renamed.vhdr").write_text(
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nDataFile=old.eeg\nMarkerFile=older.vmrk\n"
        "DataFormat=BINARY\nDataOrientation=MULTIPLEXED\nNumberOfChannels=1\nSamplingInterval=10000\n"
        "[Binary Infos]\nBinaryFormat=INT_16\n[Channel Infos]\nCh1=Cz,,1,uV\n"
    )
    np.arange(500, dtype="<i2").tofile(tmp_path / "old.eeg")

    def mark(sample):
        head = "Brain Vision Data Exchange Marker File, Version 1.0\n[Marker Infos]\n"
        (tmp_path / "older.vmrk").write_text(f"{head}Mk1=Stimulus,S  1,{sample + 1},1,0\n")

    def first_value():
        (tmp_path / "r.csv").write_text("file,subject\nrenamed.vhdr,1")
        dataset = RecordingsTable(recordings=tmp_path / "r.csv", events=["Stimulus/S  1"], clip=(0, 1))
        return round(load(dataset, signal="raw").x[0, 0, 0])

    mark(100)
    assert first_value() == 100
    mark(200)
    assert first_value() == 200
    np.arange(1, 501, dtype="<i2").tofile(tmp_path / "old.eeg")
    assert first_value() == 201


def test_a_damaged_entry_is_made_again_and_no_other(demo, cache):
    expected, rng = load("seed-v", root=demo), np.random.default_rng(0)
    *others, victim = sorted((cache / "data").iterdir(), key=lambda path: path.stat().st_size)
    whole, written = victim.read_bytes(), [path.stat().st_mtime_ns for path in others]
    places = [*rng.integers(len(whole), size=5), *range(0, 200, 20), *range(len(whole) - 700, len(whole), 50)]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for content in [b"", whole[: len(whole) // 2], *flipped]:
        victim.write_bytes(content)
        np.testing.assert_equal(vars(load("seed-v", root=demo)), vars(expected))
    assert [path.stat().st_mtime_ns for path in others] == written


def test_a_cache_that_cannot_be_written_costs_only_time(demo, cache):
    cache.write_text("a file, where the folder should be")
    assert len(load("seed-v", root=demo).subjects) == 6


def test_the_demo_is_made_once_and_mends_itself(cache):
    path = min(demo_root(["seed-v", "mine"]).rglob("*.npz"))
    expected, written = load("seed-v", root=demo_root(["seed-v"])).x, path.stat().st_mtime_ns
    assert demo_root(["seed-v"]) in path.parents and path.stat().st_mtime_ns == written
    path.write_bytes(b"damaged")
    np.testing.assert_array_equal(load("seed-v", root=demo_root(["seed-v"])).x, expected)


@pytest.fixture
def two_files(tmp_path, write_fif, cache, monkeypatch):
    """A dataset, and a count of the files read and of the recordings filtered."""
    write_fif("a.fif", 0)
    write_fif("b.fif", 1)
    (tmp_path / "r.csv").write_text("file,subject\na.fif,1\nb.fif,2")
    calls = Counter()

    def count(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *arguments: calls.update([name]) or function(*arguments))

    count(files, "read_with_mne")
    count(pipeline, "filtered")
    return RecordingsTable(recordings=tmp_path / "r.csv"), calls


def test_each_file_is_read_once_and_each_setting_is_computed_once(two_files, write_fif):
    dataset, calls = two_files
    for _ in range(2):
        for lowpass in 10, 20, 30:
            load(dataset, signal="raw", lowpass=lowpass)
            load(dataset, signal="raw", lowpass=lowpass, reject=50, bands={"alpha": [8, 13]}, highpass=0)
    assert calls == {"read_with_mne": 2, "filtered": 6}
    before = load(dataset, lowpass=10).x
    write_fif("b.fif", 2)
    assert (load(dataset, lowpass=10).x != before).any(axis=(1, 2)).tolist() == [False] * 10 + [True] * 10
    assert calls["read_with_mne"] == 3


@pytest.mark.parametrize("damage", ["flip", "cut", "delete"])
def test_samples_that_are_damaged_in_the_cache_are_made_again_even_during_a_sweep(two_files, cache, damage):
    loader = CorpusLoader("mine", two_files[0])
    expected = loader.corpus(Preprocessing(), "raw").x
    for path in (cache / "data").glob("*.f32"):
        content = path.read_bytes()
        path.unlink()
        if damage != "delete":
            path.write_bytes(content[:-4] if damage == "cut" else bytes([content[0] ^ 1]) + content[1:])
    np.testing.assert_array_equal(loader.corpus(Preprocessing(channels=["C3"]), "raw").x, expected[:, :1])
    np.testing.assert_array_equal(load(two_files[0], signal="raw").x, expected)


def test_raw_eeg_is_read_without_a_cache_too(two_files, cache):
    cache.write_text("a file, where the folder should be")
    assert load(two_files[0], signal="raw", highpass=1).x.shape == (20, 2, 128)


def test_a_full_cache_loses_only_what_was_not_used_for_a_day(two_files, cache, monkeypatch):
    monkeypatch.setattr(array_files, "MAX_CACHE_BYTES", 0)
    monkeypatch.setattr(array_files, "_MAPPED_BYTES", 0)
    old, recent = (array_files.mapped_file(load(two_files[0], lowpass=hertz).x) for hertz in (10, 20))
    os.utime(old, (1e9, 1e9))
    load(two_files[0], lowpass=30)
    assert not old.exists() and recent.exists()

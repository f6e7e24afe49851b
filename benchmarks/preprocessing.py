"""Reading and preprocessing, beside the same steps in MNE by hand.

    python -m benchmarks.preprocessing [--subjects 6] [--rounds 2] [--minutes 5] [--format edf|fif]

The recordings are simulated noise: 64 channels at 250 Hz, with a cue every 4 s. MNE gets the same cores, through one
process for each, and keeps each file in memory across a sweep's settings. Imports are timed on neither side.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import mne
import numpy as np

from cate_sweep.data.custom.recordings import RecordingsTable
from cate_sweep.data.formats import files
from cate_sweep.preprocessing import CorpusLoader, Preprocessing

RATE, CLIP = 250, 3
CASES = {
    "reading and cutting": [{}],
    "band-pass": [{"highpass": 4, "lowpass": 40}],
    "reference, notch, band-pass, resampling": [
        {"reference": "average", "notch": 50, "highpass": 4, "lowpass": 40, "resample": 125}
    ],
    "ten band-passes": [{"highpass": 4, "lowpass": hertz} for hertz in range(22, 42, 2)],
}


def write_recordings(folder: Path, subjects: int, minutes: float, suffix: str) -> list[Path]:
    info = mne.create_info(mne.channels.make_standard_montage("biosemi64").ch_names, RATE, "eeg")
    onsets = np.arange(1, minutes * 60 - 4, 4)
    paths = [folder / f"s{subject}_raw.{suffix}" for subject in range(subjects)]
    for seed, path in enumerate(paths):
        raw = mne.io.RawArray(np.random.default_rng(seed).normal(0, 2e-5, (64, round(minutes * 60 * RATE))), info)
        raw.set_annotations(mne.Annotations(onsets, 0, np.resize(["left", "right"], len(onsets))))
        raw.save(path) if suffix == "fif" else raw.export(path)
    (folder / "recordings.csv").write_text("file,subject\n" + "".join(f"{p.name},{p.stem}\n" for p in paths))
    return paths


def by_hand(settings: list[dict], path: Path) -> list[np.ndarray]:
    """Returns one file's clips under each setting, in float32 microvolts."""
    whole, clips = mne.io.read_raw(path, preload=True), []
    for setting in settings:
        raw = whole.copy() if len(settings) > 1 else whole
        if "reference" in setting:
            raw.set_eeg_reference().notch_filter(setting["notch"])
        if "highpass" in setting:
            raw.filter(setting["highpass"], setting["lowpass"], method="iir")
        if "resample" in setting:
            raw.resample(setting["resample"])
        epochs = mne.Epochs(raw, tmin=0, tmax=CLIP - 1 / raw.info["sfreq"], baseline=None)
        clips.append(epochs.get_data(units="uV").astype(np.float32))
    return clips


def with_mne(paths: list[Path], settings: list[dict], pool: ProcessPoolExecutor | None) -> list[np.ndarray]:
    by_file = (pool.map if pool else map)(partial(by_hand, settings), paths)
    return [np.concatenate(clips) for clips in zip(*by_file, strict=True)]


def with_cate_sweep(folder: Path, settings: list[dict]) -> list[np.ndarray]:
    dataset = RecordingsTable(recordings=folder / "recordings.csv", events=["left", "right"], clip=(0, CLIP))
    loader = CorpusLoader("noise", dataset)
    return [loader.corpus(Preprocessing(**setting), "raw").x for setting in settings]


def timed(work: Callable[[], list[np.ndarray]]) -> tuple[float, np.ndarray]:
    """Returns the seconds, and a sample of the last setting's clips."""
    start = time.perf_counter()
    clips = work()
    return time.perf_counter() - start, np.array(clips[-1][::50])


def one_round(paths: list[Path], settings: list[dict], pool: ProcessPoolExecutor) -> list[float]:
    """Returns the seconds of MNE on one core and on all, ours with an empty and a full cache, and our reads a file."""
    serial, expected = timed(partial(with_mne, paths, settings, None))
    parallel, _ = timed(partial(with_mne, paths, settings, pool))
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.dict(os.environ, CATE_SWEEP_CACHE=cache),
        patch.object(files, "mne_warnings", wraps=files.mne_warnings) as reads,  # entered once for each read
    ):
        cold, found = timed(partial(with_cate_sweep, paths[0].parent, settings))
        warm, _ = timed(partial(with_cate_sweep, paths[0].parent, settings))
    np.testing.assert_allclose(found, expected, atol=1e-3)
    return [serial, parallel, cold, warm, reads.call_count / len(paths)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--subjects", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=2, help="the fastest counts")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--format", choices=["edf", "fif"], default="edf")
    options = parser.parse_args()
    mne.set_log_level("error")
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        folder = Path(name)
        paths = write_recordings(folder, options.subjects, options.minutes, options.format)
        by_hand(CASES["reference, notch, band-pass, resampling"], paths[0])  # loads MNE's and SciPy's modules
        with_mne(paths[:2], [{}], pool)  # starts the processes
        print("| Work | MNE | MNE, all cores | cate-sweep | Again, cached | Against MNE | Against all cores | Reads |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        for case, settings in CASES.items():
            rounds = [one_round(paths, settings, pool) for _ in range(options.rounds)]
            serial, parallel, cold, warm, reads = np.min(rounds, axis=0)
            times = " | ".join(f"{seconds:.2f} s" for seconds in (serial, parallel, cold, warm))
            print(f"| {case} | {times} | {serial / cold:.1f}x | {parallel / cold:.1f}x | {reads:g} |")


if __name__ == "__main__":
    main()

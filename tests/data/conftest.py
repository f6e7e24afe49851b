import shutil

import mne
import numpy as np
import pytest

from cate_sweep.data import BUILT_IN, demo_root


@pytest.fixture(scope="session")
def demo():
    return demo_root(BUILT_IN)


@pytest.fixture
def copy_of(demo, tmp_path):
    """A demo corpus that a test may damage."""
    return lambda name: shutil.copytree(demo / name, tmp_path / name)


@pytest.fixture
def write_fif(tmp_path):
    def write(name, x, rate=128, channels=("C3", "C4"), events=(), types="eeg", first_sample=0):
        """`x` is in microvolts, or a seed for 10 s of noise."""
        if isinstance(x, int):
            x = np.random.default_rng(x).normal(0, 10, (len(channels), 10 * rate))
        raw = mne.io.RawArray(x * 1e-6, mne.create_info(list(channels), rate, types), first_sample, verbose="error")
        raw.set_annotations(mne.Annotations([onset for onset, _ in events], 0, [event for _, event in events]))
        raw.save(tmp_path / name, overwrite=True, verbose="error")
        return tmp_path / name

    return write

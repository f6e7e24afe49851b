import os
import shutil
import signal
from pathlib import Path

import pytest

REAL_EEG = Path(__file__).resolve().parents[2] / "shared" / "data"

if "PYTEST_XDIST_WORKER" in os.environ:  # each test process has one core, so more threads would only wait
    os.environ.setdefault("OMP_NUM_THREADS", "1")

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it, and tests send it


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CATE_SWEEP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("CATE_SWEEP_DATA", raising=False)
        yield


@pytest.fixture(scope="session")
def real_eeg():
    if not REAL_EEG.is_dir():
        pytest.skip("the public EEG recordings are not in ../shared/data")
    return REAL_EEG


@pytest.fixture
def compiler():
    if not shutil.which("g++"):
        pytest.skip("compiling needs g++")


@pytest.fixture
def cuda_graphs(monkeypatch):
    """Puts stand-ins for CUDA's streams and graphs in place, and gives the list of graphs that get recorded."""
    from tests.engine.cuda_stand_ins import install

    return install(monkeypatch)

"""A small sweep with planted faults, and what it must come to."""

import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from cate_sweep import Results
from cate_sweep.store.format import SCHEMAS
from tests.support import COMMAND, toy_space

ORDER = {"trials": [], "epochs": ["stage", "epoch"], "predictions": ["clip", "window"]}


def planted_space(folder, gains=4):
    """Three trials for each gain."""
    method = f"{Path(__file__).with_name('planted.py')}:Planted"
    studies = {"gain": {"gain": list(range(1, gains + 1))}}
    return toy_space(folder, method=method, params={}, studies=studies, compute_dtype="float32", device="cpu")


@pytest.fixture(scope="module")
def fault_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLANTED", str(folder := tmp_path_factory.mktemp("planted")))
        yield folder


def rows(folder):
    """Every value that a sweep stored, in one order, but for how its trials were packed."""
    results, found = Results(folder), {}
    for kind, order in ORDER.items():
        table = results.table(kind).sort_by([(name, "ascending") for name in ["trial_id", *order]])
        found[kind] = [
            {name: value for name, value in row.items() if value is not None and name != "stack_size"}
            for row in table.to_pylist()
        ]
    return found


def assert_same_rows(folder, reference):
    """Bit for bit, also as plain Parquet files, with nothing left over."""
    found, expected = rows(folder), rows(reference)
    for kind in ORDER:
        pairs = zip(found[kind], expected[kind], strict=True)
        unequal = {name for one, other in pairs for name in one | other if one.get(name) != other.get(name)}
        assert not unequal, f"{kind} differ in {unequal}"
    for kind in SCHEMAS:
        assert len(pd.read_parquet(folder / f"{kind}.parquet")) == len(pd.read_parquet(reference / f"{kind}.parquet"))
    assert not [*folder.glob("parts/*"), *folder.glob("checkpoints/*"), *folder.rglob(".draft-*")]


def parts(folder):
    return list(folder.glob("parts/[0-9]*"))


def wait_for(condition, seconds=180, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return found


@contextmanager
def started(*arguments, **options):
    """The command, in a process group of its own as a terminal would start it."""
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0, **options) as process:
        try:
            yield process
        finally:
            process.kill()

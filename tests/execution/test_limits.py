"""`cpus` and `gpus`. The GPUs are stand-ins for PyTorch's answers and for `nvidia-smi`."""

import os
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from threadpoolctl import threadpool_info

import cate_sweep
from cate_sweep import InputError
from cate_sweep.cores import usable_cores
from cate_sweep.execution import cpus, gpus, hardware
from tests.execution.test_executors import chatty_space
from tests.support import cli, toy_space

needs_two_cores = pytest.mark.skipif(usable_cores() < 2, reason="one core cannot be limited")
TELL_CORES = "import os; print('cores:', len(os.sched_getaffinity(0)))"


def state_of_process():
    cores = {frozenset(os.sched_getaffinity(thread.native_id)) for thread in threading.enumerate()}
    pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    return cores, pools, torch.get_num_threads(), dict(os.environ)


@needs_two_cores
def test_a_local_run_keeps_to_its_cores_and_leaves_the_process_as_it_was(tmp_path, capsys):
    space = chatty_space(tmp_path, TELL_CORES)
    cate_sweep.dry_run(space, cpus=1)
    before = state_of_process()
    cate_sweep.run(space, out=tmp_path / "out", executor="local", cpus=1)
    assert {line for line in capsys.readouterr().out.splitlines() if "cores:" in line} == {"cores: 1"}
    assert state_of_process() == before
    assert before[0] == {frozenset(os.sched_getaffinity(os.getppid()))}


@needs_two_cores
def test_a_demo_is_simulated_within_the_limit(tmp_path, monkeypatch):
    def demo_root(names):
        raise InputError(f"cores: {usable_cores()}")

    monkeypatch.setattr("cate_sweep.data.demo_root", demo_root)
    for call in cate_sweep.run, cate_sweep.dry_run:
        with pytest.raises(InputError, match=r"cores: 1$"):
            call({"name": "a", "tasks": [{"source": "seed", "target": "seed-iv"}]}, out=tmp_path, demo=True, cpus=1)


@needs_two_cores
@pytest.mark.slow
def test_rays_workers_keep_to_the_runs_cores(tmp_path):
    done = cli("run", chatty_space(tmp_path, TELL_CORES), "--executor=ray", "--cpus=1", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    printed = (tmp_path / "out" / "models.log").read_text().splitlines()
    assert {line for line in printed if "cores:" in line} == {"cores: 1"}


@needs_two_cores
def test_threads_from_before_and_from_within_the_limit_are_held_and_then_freed():
    everywhere, done = os.sched_getaffinity(0), threading.Event()
    old, new = (threading.Thread(target=done.wait, daemon=True) for _ in range(2))
    old.start()
    with cpus.limited_to_cores(1):
        new.start()
        assert [len(os.sched_getaffinity(thread.native_id)) for thread in (old, new)] == [1, 1]
    assert [os.sched_getaffinity(thread.native_id) for thread in (old, new)] == [everywhere, everywhere]
    done.set()


def test_runs_that_start_together_take_different_cores_while_there_are_any(monkeypatch):
    first, taken = 1000 * os.getpid(), []  # numbers that no real run has marked

    @contextmanager
    def pinned(cores):
        taken.append({core - first for core in cores})
        yield

    monkeypatch.setattr(cpus, "_cores_by_preference", lambda: list(range(first, first + 5)))
    monkeypatch.setattr(cpus, "_pinned", pinned)
    with cpus.limited_to_cores(2), cpus.limited_to_cores(2), cpus.limited_to_cores(2):
        pass
    with cpus.limited_to_cores(2):
        assert taken == [{0, 1}, {2, 3}, {4, 0}, {0, 1}]


@pytest.fixture
def three_gpus(monkeypatch, tmp_path):
    """nvidia-smi lists a, b and c. CUDA sees c and then b, as under CUDA_VISIBLE_DEVICES=2,1."""
    (program := tmp_path / "nvidia-smi").write_text(
        "#!/bin/sh\nprintf '0, GPU-a, 580.1\\n1, GPU-b, 580.1\\n2, GPU-c, 580.1\\n'\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    seen, current = [SimpleNamespace(uuid="c", total_memory=8), SimpleNamespace(uuid="b", total_memory=80)], [0]

    @contextmanager
    def device(index):
        current.append(index)
        yield
        current.pop()

    answers = {"is_available": lambda: True, "init": lambda: None, "device_count": lambda: 2, "device": device}
    for name, answer in (answers | {"get_device_properties": seen.__getitem__}).items():
        monkeypatch.setattr(torch.cuda, name, answer)
    return current


def test_gpus_have_the_numbers_that_nvidia_smi_shows(three_gpus):
    with gpus.limited_to_gpus([1]):
        assert (os.environ["CUDA_VISIBLE_DEVICES"], three_gpus[-1]) == ("GPU-b", 1)
        room = hardware.capacity([hardware.this_machine()], "cuda")
        assert (room.devices, room.memory) == (1, 80)
    with gpus.limited_to_gpus([2, 1]):
        assert (os.environ["CUDA_VISIBLE_DEVICES"], three_gpus[-1]) == ("GPU-c,GPU-b", 0)
    assert (os.environ["CUDA_VISIBLE_DEVICES"], three_gpus, list(gpus.usable_gpus())) == ("2,1", [0], [0, 1])


@pytest.mark.usefixtures("three_gpus")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gpus": "0"}, "no GPU 0 .* CUDA_VISIBLE_DEVICES is '2,1'. Choose from 1,2,"),
        ({"gpus": [1, 7]}, "no GPU 7"),
        *(({"gpus": bad}, "each once, such as 0,1") for bad in ("", "a", "1,1", "-1", "0-3", [], [0.5])),
        ({"gpus": 2}, r"a list .* \[0, 1\]"),
        ({"gpus": [1], "overrides": ["device=cpu"]}, "has device: cpu"),
        *(({"cpus": bad}, "from 1 to") for bad in (0, -1, 1.5, "2", True, 10**6)),
        ({"cpus": 1, "address": "127.0.0.1:1"}, "limit the cluster where it starts"),
        ({"gpus": [1], "address": "127.0.0.1:1"}, "limit the cluster where it starts"),
    ],
)
def test_a_limit_that_cannot_be_kept_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        cate_sweep.run(toy_space(tmp_path), out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()

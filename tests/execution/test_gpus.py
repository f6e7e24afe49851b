"""Planning for GPUs, with stand-ins for PyTorch's answers and for `nvidia-smi`."""

import os
from dataclasses import replace

import pytest
import torch

import cate_sweep
from cate_sweep import InputError
from cate_sweep.engine.pack import Options
from cate_sweep.execution import gpus
from cate_sweep.execution.hardware import Capacity, capacity
from cate_sweep.execution.job import Job
from cate_sweep.execution.packing import Packer
from cate_sweep.execution.worker import work
from tests.support import plan_of, toy_space

GIB = 2**30
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def machine(smi="exit 127", build="13.0", available=False, capability=(9, 0), kernels=CUDA_13, card=True):
        (program := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{smi}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(gpus, "_has_nvidia_card", lambda: card)
        monkeypatch.setattr(torch.version, "cuda", build)
        answers = {
            "is_available": available,
            "device_count": int(available),
            "get_device_capability": capability,
            "get_arch_list": kernels,
            "get_device_name": "Tesla",
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *arguments, answer=answer: answer)

    return machine


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"smi": "echo 'NVIDIA A100, 535.104.05'"}, r"A100.* driver is 535\.104\.05.* needs 580.*cu126"),
        ({"smi": "echo 'NVIDIA A100, 580.65'", "build": None}, "built without CUDA. Install one of its CUDA builds"),
        ({"smi": "echo 'NVIDIA A100, 580.65'"}, "cannot start CUDA 13.0"),
        ({"smi": "echo 'Driver/library version mismatch'; exit 18"}, "driver does not work .*mismatch.* Restart"),
        ({"available": True, "capability": (7, 0)}, r"no kernels for .*Tesla \(sm_70\).*cu126"),
        ({"available": True, "capability": (12, 0), "kernels": ["sm_70", "sm_90"]}, "newer CUDA"),
    ],
)
@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_gpu_that_cannot_be_used_stops_the_run_and_names_the_fix(machine, tmp_path, facts, message, device):
    machine(**facts)
    space = toy_space(tmp_path, device=device)
    with pytest.raises(InputError, match=f"({message}).*--set device=cpu"):
        cate_sweep.run(space, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert "on cpu" in cate_sweep.dry_run(space, overrides=["device=cpu"])


@pytest.mark.parametrize(
    "facts",
    [
        {"card": False},
        {"smi": "echo 'No devices were found'; exit 6"},
        {"smi": "echo 'could not communicate with the driver'; exit 9", "card": False},
        {"available": True, "capability": (8, 9)},
        {"available": True, "capability": (13, 0)},
    ],
    ids=["no card", "hidden by a scheduler", "a GPU image on a CPU machine", "an L4", "a later GPU, through PTX"],
)
def test_other_machines_have_no_problem(machine, facts):
    machine(**facts)
    assert gpus.gpu_problem() is None


def test_a_gpu_that_the_user_hides_is_no_problem(machine, monkeypatch):
    machine(smi="echo 'NVIDIA A100, 535.104.05'")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpus.gpu_problem() is None


def test_a_worker_whose_gpu_cannot_be_used_says_so(machine, tmp_path):
    stage_run = next(iter(plan_of(toy_space(tmp_path)).stage_runs.values()))
    machine(smi="echo 'NVIDIA A100, 535.104.05'")
    (failed,) = work(Job([stage_run], Options("cuda"), 1))
    assert "needs 580 or newer" in failed.error.splitlines()[-1]


def test_each_gpu_gets_its_share_of_the_hosts_memory():
    found = capacity([{"CPU": 8, "GPU": 4, "memory": 32 * GIB}, {"CPU": 4, "GPU": 1, "memory": 11 * GIB}], "cuda")
    assert (found.devices, found.host_memory) == (5, 8 * GIB)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    studies = {"lr": {"lr": [number / 1000 for number in range(1, 41)]}}
    return plan_of(toy_space(tmp_path_factory.mktemp("plan"), method="linear", params={}, studies=studies))


def packs_of(plan, monkeypatch, room, data=0, step=0):
    monkeypatch.setattr(plan.costs, "data_bytes", lambda stage_run: data)
    monkeypatch.setattr(plan.costs, "step_bytes", lambda stage_run: step)
    return list(Packer(plan.workload, plan.costs, "cuda", room).cut(plan.stage_runs.values()))


@pytest.mark.parametrize("host", [11 * GIB, 128 * GIB])
@pytest.mark.parametrize("data", [2**20, 189 * 2**20, GIB])
def test_the_packs_on_a_gpu_fit_its_host_too(plan, monkeypatch, host, data):
    packs = packs_of(plan, monkeypatch, Capacity(1, 4, 80 * GIB, host), data=data)
    assert sum(len(pack.stage_runs) for pack in packs) == 120
    for pack in packs:
        assert 1 < len(pack.stage_runs) <= min(pack.gpus * host - GIB, pack.gpus * 80 * GIB) / data


def test_a_model_that_fills_a_gpu_trains_alone_and_unrecorded(plan, monkeypatch):
    room = Capacity(1, 4, 24 * GIB, 11 * GIB)
    for pack in packs_of(plan, monkeypatch, room, step=12 * GIB):
        assert (len(pack.stage_runs), pack.gpus, pack.options) == (1, 1, Options("cuda"))
    small, *_ = packs_of(plan, monkeypatch, room, step=2**20)
    assert (small.gpus, small.options) == (0.25, replace(Options("cuda"), stacked=True, recorded=True))

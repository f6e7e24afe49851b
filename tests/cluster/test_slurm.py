"""What can be checked of a Slurm job without Slurm. test_slurm_lab.py runs real jobs."""

import os

import pytest
import torch

import cate_sweep
from cate_sweep.errors import InputError
from cate_sweep.execution import slurm
from cate_sweep.execution.hardware import choose_dtype
from cate_sweep.space import load_space
from tests.support import toy_space

GB = 2**30


@pytest.fixture(autouse=True)
def outside_any_job(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("SLURM", "CUDA_VISIBLE"))]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_MEM_PER_NODE": "32768"}, (8, 0, 32 * GB)),
        ({"SLURM_MEM_PER_CPU": "2048", "CUDA_VISIBLE_DEVICES": "-1"}, (8, 0, 16 * GB)),
        ({"SLURM_MEM_PER_GPU": "10240", "CUDA_VISIBLE_DEVICES": "1,3"}, (8, 2, 20 * GB)),
        ({"SLURM_MEM_PER_NODE": "0", "CUDA_VISIBLE_DEVICES": "MIG-5c89"}, (8, 1, None)),
        ({"SLURM_CPUS_ON_NODE": "128"}, (64, 0, None)),  # hyperthreads that --hint=nomultithread leaves idle
    ],
)
def test_a_job_takes_only_its_share_of_a_node(variables, expected, monkeypatch):
    monkeypatch.setattr(slurm, "usable_cores", lambda: 64)
    for name, value in ({"SLURM_CPUS_ON_NODE": "8"} | variables).items():
        monkeypatch.setenv(name, value)
    assert slurm.share() == expected


def test_outside_a_job_the_error_names_sbatch(tmp_path):
    with pytest.raises(InputError, match=r"sbatch cluster/slurm\.sbatch SPACE"):
        cate_sweep.run(toy_space(tmp_path), address="slurm", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_first_job_follows_its_gpu_and_later_ones_keep_that_precision(tmp_path, monkeypatch):
    space = load_space(toy_space(tmp_path, compute_dtype="auto"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    for has_bfloat16, own, other in (True, "bfloat16", "float32"), (False, "float32", "bfloat16"):
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda answer=has_bfloat16, **_: answer)
        assert choose_dtype(space, "cuda", on_cluster=True) == own
        assert choose_dtype(space, "cuda", on_cluster=True, earlier=other) == other

"""Each private name of Ray and PyTorch that the package uses still exists, and they are used in two files only."""

import re
import subprocess
import sys
from pathlib import Path

import torch

import cate_sweep
from cate_sweep.engine import torch_private
from cate_sweep.execution.ray_tune import ray_private


def test_private_names_are_kept_in_one_file_for_each_library():
    pattern = re.compile(r"\b(ray|torch)(\.\w+)*\._(?!_|pytree\b|inductor import aoti_compile_and_package\b)")
    files = Path(cate_sweep.__file__).parent.rglob("*.py")
    assert {path.name for path in files if pattern.search(path.read_text())} == {"ray_private.py", "torch_private.py"}


def test_rays_names_exist():
    import ray
    from ray.tune.experiment import Trial

    with (
        ray_private.loopback_only(process_group=0),
        ray_private.placement_groups_removed_once_placed(),
        ray_private.trials_on_idle_workers(),
    ):
        assert ray._private.services.get_node_ip_address() == "127.0.0.1"
    assert callable(ray._private.services.get_ray_address_from_environment)
    assert ray_private.is_head({"Resources": {"node:__internal_head__": 1}})
    assert ray_private.actor_of(Trial("pack", stub=True)) is None


def test_pytorchs_names_exist():
    assert torch_private.times_changed(torch.zeros(1).add_(1)) == 1
    assert callable(torch._C._aoti.AOTIModelContainerRunnerCpu.run)


def test_training_imports_neither_dynamo_nor_inductor():
    script = """
import sys
from tests.engine.support import STACKED, member, train
from cate_sweep.engine.probe import probe
probe(member(0).stage, member(0).data.shape, predicts=True)
train([member(0)], STACKED)
assert not {"torch._dynamo", "torch._inductor"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)

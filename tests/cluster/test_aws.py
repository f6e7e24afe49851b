"""cluster/gpu.yaml, as far as it can be tried without AWS."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.cluster.sealing import MACHINE, sealed

ROOT = Path(__file__).parents[2]


def config_of(name):
    return yaml.safe_load((ROOT / "cluster" / f"{name}.yaml").read_text())


@pytest.mark.parametrize("name", ["gpu", "lab"])
def test_a_cluster_file_passes_rays_schema_and_sends_only_the_package(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(config := prepare_config(config_of(name)))
    assert config["auth_mode"] == "token"
    assert config["file_mounts"] == config_of("gpu")["file_mounts"]
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())
    commands = [command for key in config if key.endswith("_commands") for command in config[key]]
    assert all("node.sh" in command for command in commands)  # none of Ray's defaults, which install a nightly


@pytest.mark.slow
@pytest.mark.parametrize("scene", ["aws", "autoscaler"])
def test_against_a_stand_in(scene, tmp_path):
    pytest.importorskip("moto.server")
    environment = {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = [*sealed(*MACHINE), sys.executable, "-m", "tests.cluster.stand_ins", scene]
    subprocess.run(command, cwd=ROOT, env=environment, check=True, timeout=900)


@pytest.mark.slow
def test_the_set_up_commands_install_this_checkout_in_a_clean_home(tmp_path):
    """This downloads the libraries, and Python unless the pinned one is on PATH."""
    config = config_of("gpu")
    for target, source in config["file_mounts"].items():
        (path := tmp_path / target.removeprefix("~/")).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cp", "-r", ROOT / source, path], check=True)

    def shell(command):
        options = {"cwd": tmp_path, "env": os.environ | {"HOME": str(tmp_path)}, "stdout": subprocess.PIPE}
        return subprocess.run(["bash", "-ec", command], **options, text=True, check=True).stdout

    for command in config["setup_commands"] * 2:  # `ray up` runs them again after each change
        shell(command)
    assert (tmp_path / ".bashrc").read_text().count("export PATH") == 1
    found = shell(". ~/.bashrc; which cate-sweep ray python; python -c 'import boto3, ray.dashboard.optional_deps'")
    assert all(Path(path).is_relative_to(tmp_path) for path in found.split())
    assert " to train " in shell(
        ". ~/.bashrc; cate-sweep init; cate-sweep run search_spaces/ablation.yaml --demo --dry-run"
    )

from dataclasses import replace

import pytest
import torch
from typer.testing import CliRunner

from cate_sweep.cli import app
from cate_sweep.doctor import checks
from cate_sweep.doctor.networks import compare_with_cpu, example_networks
from cate_sweep.engine import layers
from cate_sweep.engine.pack import Options
from tests.support import cli


@pytest.fixture
def quick_doctor(monkeypatch):
    """The command with two networks, and with neither Ray nor a compiler."""
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(checks, "_check_ray", lambda: checks.Finding("ok", "Ray", "left out"))
    monkeypatch.setattr(checks, "example_networks", lambda: example_networks()[:2])

    def run():
        done = CliRunner().invoke(app, ["doctor"])
        return done.exit_code, " ".join(done.stdout.split())

    return run


def test_a_missing_compiler_is_only_a_warning(quick_doctor):
    status, text = quick_doctor()
    assert status == 0 and "warning Compiler" in text and "Install g++" in text and torch.__version__ in text


def test_an_unusable_gpu_is_a_problem(quick_doctor, monkeypatch):
    monkeypatch.setattr(checks, "gpu_problem", lambda: "The driver is too old.")
    status, text = quick_doctor()
    assert status == 1 and "problem GPU The driver is too old." in text


@pytest.mark.parametrize("fault", [lambda y: 2 * y.detach() - y, lambda y: y * torch.nan, lambda y: y.missing])
def test_a_device_that_trains_wrongly_is_a_problem(quick_doctor, monkeypatch, fault):
    product = layers._in_bfloat16
    monkeypatch.setattr(checks, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(layers, "_in_bfloat16", lambda *arguments: fault(product(*arguments)))
    status, text = quick_doctor()
    assert status == 1 and "linear (train)" in text and "--set compute_dtype=float32" in text


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_every_network_passes_as_a_gpu_would_run_it(cuda_graphs, dtype):
    options = Options("cpu", dtype, recorded=True)
    for network in example_networks():
        assert compare_with_cpu(network, options) == compare_with_cpu(network, replace(options, stacked=True)) == []
    assert len(cuda_graphs) == 2 * len(example_networks())


@pytest.mark.slow
def test_this_machine_can_run_a_sweep():
    done = cli("doctor")
    assert (done.returncode, done.stderr) == (0, "") and done.stdout.endswith("A sweep can run here.\n")

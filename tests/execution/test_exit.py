"""The end of the command."""

import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec

import pytest


@pytest.mark.skipif(not find_spec("triton"), reason="only PyTorch's CUDA builds come with Triton")
def test_a_command_that_has_loaded_triton_ends_quietly():
    code = "import triton, cate_sweep.cli; cate_sweep.cli.main()"
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_command_tells_its_version():
    done = subprocess.run([sys.executable, "-m", "cate_sweep", "--version"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"cate-sweep {version('cate-sweep')}\n")

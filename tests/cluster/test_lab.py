import subprocess
import sys
import tempfile

import pytest

from tests.cluster.lab import SWEEP
from tests.cluster.sealing import ROOT, sealed_laptop
from tests.support import cli


@pytest.mark.slow
def test_ray_up_runs_the_demo_on_two_workers_and_outlives_one():
    laptop = sealed_laptop(needs=["ssh", "/usr/sbin/sshd", "rsync"])
    with tempfile.TemporaryDirectory(dir="/var/tmp") as calm:
        assert cli(*SWEEP.split(), "--out", calm, cwd=ROOT).returncode == 0
        subprocess.run([*laptop, sys.executable, "-m", "tests.cluster.lab", calm], cwd=ROOT, check=True, timeout=1800)

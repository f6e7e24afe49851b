import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.cluster.lab import SWEEP
from tests.cluster.sealing import MACHINE, sealed
from tests.support import cli

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_ray_up_runs_the_demo_on_two_workers_and_outlives_one():
    if os.geteuid():
        pytest.skip("needs root, for sshd")
    if any(path.is_relative_to("/tmp") for path in (ROOT, Path(sys.executable))):
        pytest.skip("each machine hides /tmp, where this checkout or Python lies")
    laptop = sealed(*MACHINE, needs=["ssh", "/usr/sbin/sshd", "rsync", "nsenter", "ps"])
    with tempfile.TemporaryDirectory(dir="/var/tmp") as calm:
        assert cli(*SWEEP.split(), "--out", calm, cwd=ROOT).returncode == 0
        subprocess.run([*laptop, sys.executable, "-m", "tests.cluster.lab", calm], cwd=ROOT, check=True, timeout=1800)

import subprocess
import sys

import pytest

from tests.cluster.sealing import ROOT, sealed_laptop


@pytest.mark.slow
@pytest.mark.parametrize("scene", ["two_jobs", "time_limit", "no_progress", "endings", "bad_starts"])
def test_on_real_slurm(scene):
    laptop = sealed_laptop(needs=["sbatch", "slurmctld", "slurmd", "munged"])
    subprocess.run(
        [*laptop, sys.executable, "-m", "tests.cluster.slurm_scenes", scene], cwd=ROOT, check=True, timeout=900
    )

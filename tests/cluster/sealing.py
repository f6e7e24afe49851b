"""Running a test's programs where there is no route out."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# With processes of its own, since `ray stop` kills by name. They all end with the first.
MACHINE = "--mount", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"


def sealed(*namespaces, needs=()):
    """The start of a command that runs with no network but its own loopback. Skips the test where that cannot be."""
    if missing := [program for program in ("unshare", "ip", *needs) if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")
    script = 'ip link set lo up && exec "$@"'
    for user in [], ["--map-root-user"]:
        command = ["unshare", *user, "--net", *namespaces, "sh", "-c", script, "sh"]
        if subprocess.run([*command, "true"], capture_output=True).returncode == 0:
            return command
    pytest.skip("needs the right to make namespaces")


def sealed_laptop(needs):
    """The start of a command that may build the machines of network.py. Skips the test where that cannot be."""
    if os.geteuid():
        pytest.skip("needs root, for the machines' daemons")
    if any(path.is_relative_to("/tmp") for path in (ROOT, Path(sys.executable))):
        pytest.skip("each machine hides /tmp, where this checkout or Python lies")
    return sealed(*MACHINE, needs=["nsenter", "ps", *needs])

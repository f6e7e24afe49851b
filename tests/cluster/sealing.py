"""Running a test's programs where there is no route out."""

import shutil
import subprocess

import pytest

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

import ipaddress
import os
import re
import subprocess
import sys

from tests.cluster.sealing import sealed
from tests.faults.support import assert_same_rows
from tests.support import toy_space

# Ray is imported first, as in a notebook. The second run meets a damaged stage while Ray's output is diverted.
SCRIPT = """
import pathlib, signal, ray, cate_sweep
first = cate_sweep.run("space.yaml", out="first", executor="ray")
(stage,) = pathlib.Path("first/stages").iterdir()
pathlib.Path("second/stages").mkdir(parents=True)
pathlib.Path("second/stages", stage.name).write_text("damaged")
cate_sweep.run("space.yaml", out="second", executor="ray")
assert not ray.is_initialized() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
"""


def test_two_embedded_runs_use_loopback_only_and_print_only_their_own_warnings(tmp_path):
    toy_space(tmp_path)
    (home := tmp_path / "home").mkdir()
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", "trace", "-e", "bind,connect,sendto,sendmsg,sendmmsg", "-s0"]
    done = subprocess.run(
        [*sealed(needs=["strace"]), *trace, sys.executable, "-c", SCRIPT],
        cwd=tmp_path,
        env=os.environ | {"HOME": str(home), "RAY_ADDRESS": "127.0.0.1:9"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    (message,) = [line for line in done.stderr.splitlines() if " trials, 0 failed" not in line]
    assert re.match(r"second/stages/\w+\.npz is damaged", message)
    assert not (tmp_path / "first" / "ray.log").exists()
    assert not (home / ".ray").exists()
    assert_same_rows(tmp_path / "second", tmp_path / "first")

    pattern = r'(\w+)\(.*sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"'
    calls = re.findall(pattern, (tmp_path / "trace").read_text())
    assert {"bind", "connect"} <= {call for call, _, _ in calls}
    assert not [call for call in calls if not ipaddress.ip_address(call[2].removeprefix("::ffff:")).is_loopback]
    assert not {"9", "53"} & {port for _, port, _ in calls}  # neither RAY_ADDRESS nor a name server

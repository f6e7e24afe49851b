"""Machines in namespaces of their own, on a switch that leads nowhere. The process that builds them is the laptop."""

import os
import subprocess
import sys
from pathlib import Path

from tests.cluster.sealing import MACHINE
from tests.faults.support import wait_for

ADDRESSES = {"laptop": "10.5.0.1", "head": "10.5.0.2", "worker1": "10.5.0.3", "worker2": "10.5.0.4"}
SHARED, HOME = Path("/run/lab"), "/tmp/home"  # what all machines see; and what none shares

OWN_DISKS = f"mount -t tmpfs disk /tmp && mount -t tmpfs memory /dev/shm && mkdir {HOME} && touch {HOME}/.bashrc"
PLUGGED_IN = "until ip -4 addr | grep -q eth0; do sleep 0.1; done"


def sh(command):
    print("$", command, flush=True)
    subprocess.run(command, shell=True, check=True, stdin=subprocess.DEVNULL)


class Machine:
    def __init__(self, name, daemon):
        self.name = name
        # The shell stays as the first process, and collects orphans as an init would.
        boot = f"hostname {name} && {OWN_DISKS} && {PLUGGED_IN} && {{ {daemon} & wait; }}"
        self._process = subprocess.Popen(["unshare", "--net", *MACHINE, "bash", "-c", boot])
        pid = self._process.pid
        self._init = wait_for(Path(f"/proc/{pid}/task/{pid}/children").read_text).strip()
        sh(f"ip link add {name} up master switch type veth peer name eth0 netns {pid}")
        for change in "link set lo up", "link set eth0 up", f"addr add {ADDRESSES[name]}/24 dev eth0":
            sh(f"nsenter -t {pid} -n ip {change}")
        self.disk = Path(f"/proc/{self._init}/root")

    def inside(self, *command):
        """What a command prints on this machine."""
        return subprocess.run(
            ["nsenter", "-t", self._init, "-p", "-m", "-n", *command], capture_output=True, text=True
        ).stdout

    def programs(self):
        return self.inside("ps", "-ewwo", "pid,args")

    def power_off(self):
        sh(f"ip link set {self.name} down")  # first, so that no connection is closed politely
        self._process.kill()


def build_network():
    """Gives this process the laptop's disks, address and environment. It must be in namespaces of its own."""
    sh(f"mount -t tmpfs run /run && mkdir {SHARED} && {OWN_DISKS} && hostname laptop")
    for name, text in {
        "hosts": "127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items()),
        "passwd": Path("/etc/passwd").read_text().replace(":/root:", f":{HOME}:"),
        "profile": "",
    }.items():
        (SHARED / name).write_text(text)
        sh(f"mount --bind {SHARED / name} /etc/{name}")
    sh(f"ip link add switch up type bridge && ip addr add {ADDRESSES['laptop']}/24 dev switch")
    # Rows are compared exactly, so the machines use the reference's code and BLAS kernels.
    kept = {name: value for name, value in os.environ.items() if name.startswith(("OPENBLAS_", "PYTHONPATH"))}
    kept["PATH"] = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
    os.environ.clear()
    os.environ.update(kept, HOME=HOME, LANG="C.UTF-8")
    return kept

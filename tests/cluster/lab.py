"""A laptop, a head and two workers, each in namespaces of its own, on a switch that leads nowhere.

This runs as the laptop, inside new network, process and mount namespaces: python -m tests.cluster.lab REFERENCE
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import yaml

from tests.cluster.sealing import MACHINE
from tests.faults.support import assert_same_rows, wait_for

ADDRESSES = {"laptop": "10.5.0.1", "head": "10.5.0.2", "worker1": "10.5.0.3", "worker2": "10.5.0.4"}
SHARED, HOME = Path("/run/lab"), "/tmp/home"  # keys and settings that all machines see; and what none shares
CONFIG, KEY = SHARED / "lab.yaml", SHARED / "key"
SWEEP = "run search_spaces/ablation.yaml --demo --set compute_dtype=float32"

OWN_DISKS = f"mount -t tmpfs disk /tmp && mount -t tmpfs memory /dev/shm && mkdir {HOME} && touch {HOME}/.bashrc"
SSHD = f"""
HostKey {KEY}
AuthorizedKeysFile {KEY}.pub
StrictModes no
UsePAM no
PidFile none
"""


def sh(command):
    print("$", command, flush=True)
    subprocess.run(command, shell=True, check=True, stdin=subprocess.DEVNULL)


class Machine:
    def __init__(self, name):
        self.name = name
        # The shell stays as the first process, and collects orphans as an init would.
        boot = f"hostname {name} && {OWN_DISKS} && {{ /usr/sbin/sshd -D -f {SHARED}/sshd & wait; }}"
        self._process = subprocess.Popen(["unshare", "--net", *MACHINE, "bash", "-c", boot])
        pid = self._process.pid
        self._init = wait_for(Path(f"/proc/{pid}/task/{pid}/children").read_text).strip()
        sh(f"ip link add {name} up master switch type veth peer name eth0 netns {pid}")
        for change in f"addr add {ADDRESSES[name]}/24 dev eth0", "link set eth0 up", "link set lo up":
            sh(f"nsenter -t {pid} -n ip {change}")
        self.disk = Path(f"/proc/{self._init}/root")
        wait_for(lambda: "sshd" in self.programs())

    def programs(self):
        listing = ["nsenter", "-t", self._init, "-p", "-m", "ps", "-eo", "args"]
        return subprocess.run(listing, capture_output=True, text=True).stdout

    def power_off(self):
        sh(f"ip link set {self.name} down")  # first, so that no connection is closed politely
        self._process.kill()


def build():
    sh(f"mount -t tmpfs run /run && mkdir /run/sshd {SHARED} && {OWN_DISKS} && hostname laptop")
    (SHARED / "sshd").write_text(SSHD)
    for name, text in {
        "hosts": "127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items()),
        "passwd": Path("/etc/passwd").read_text().replace(":/root:", f":{HOME}:"),
        "profile": "",
    }.items():
        (SHARED / name).write_text(text)
        sh(f"mount --bind {SHARED / name} /etc/{name}")
    sh(f"ssh-keygen -q -t ed25519 -N '' -f {KEY}")
    sh(f"ip link add switch up type bridge && ip addr add {ADDRESSES['laptop']}/24 dev switch")
    path = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
    kernels = " ".join(f"{name}={value}" for name, value in os.environ.items() if name.startswith("OPENBLAS_"))
    os.environ.clear()
    os.environ.update(HOME=HOME, PATH=path, LANG="C.UTF-8", RAY_USAGE_STATS_ENABLED="0")

    config = yaml.safe_load(Path("cluster/lab.yaml").read_text())
    config["provider"] |= {"head_ip": ADDRESSES["head"], "worker_ips": [ADDRESSES["worker1"], ADDRESSES["worker2"]]}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": str(KEY)}
    # Nothing can be downloaded here. Rows are compared exactly, so the machines use the reference's BLAS kernels.
    config["setup_commands"] = [f"echo 'export PATH={path} {kernels}' >> ~/.bashrc"]
    config["worker_start_ray_commands"][-1] += " --num-cpus=1"  # they share this machine's cores
    CONFIG.write_text(yaml.safe_dump(config))
    return map(Machine, ["head", "worker1", "worker2"])


def main(reference):
    """The steps of docs/cluster.md."""
    head, *workers = build()
    sh(f"ray up -y --no-config-cache {CONFIG}")
    sh(f"ray rsync-up {CONFIG} search_spaces/ '~/search_spaces/'")
    detached = (
        f"setsid -f sh -c 'cate-sweep {SWEEP} --address auto --pack 8; echo $? > status' >> sweep.log 2>&1; sleep 1"
    )
    subprocess.run(["ray", "exec", CONFIG, detached], check=True, stdin=subprocess.DEVNULL)

    home = head.disk / HOME[1:]
    out = home / "results" / "ablation-demo"
    try:
        wait_for(
            lambda: (
                (home / "status").exists()
                or (
                    len([*out.glob("parts/*")]) >= 10
                    and all("ray::ImplicitFunc.train" in each.programs() for each in workers)
                )
            ),
            seconds=900,
            pause=0.5,
        )
        assert not (home / "status").exists(), "the sweep ended before both workers trained"
        for worker in workers:
            assert not [*(worker.disk / HOME[1:]).rglob("*.parquet"), *(worker.disk / HOME[1:]).rglob("*.mat")]
        workers[0].power_off()
        print(f"Powered off with {len([*out.glob('parts/*')])} packs done", flush=True)
        since = time.monotonic()
        wait_for((home / "status").exists, seconds=900)
        print(f"Ended {time.monotonic() - since:.0f} s later", flush=True)
    finally:
        sh(f"ray exec {CONFIG} 'cat sweep.log; ray status'")
    assert (home / "status").read_text() == "0\n"
    assert "Its worker died" in (out / "ray.log").read_text()

    sh(f"ray rsync-down {CONFIG} '~/results/' {HOME}/fetched/")
    assert_same_rows(Path(HOME, "fetched", out.name), reference)
    sh(f"ray down -y {CONFIG}")
    assert "gcs_server" not in head.programs()
    since = time.monotonic()
    wait_for(lambda: "raylet" not in workers[1].programs(), pause=1)
    print(f"The worker's Ray ended {time.monotonic() - since:.0f} s after ray down", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""`ray up` from a laptop, on a head and two workers.

This runs as the laptop, inside new network, process and mount namespaces: python -m tests.cluster.lab REFERENCE
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import yaml

from tests.cluster.network import ADDRESSES, HOME, SHARED, Machine, build_network, sh
from tests.faults.support import assert_same_rows, wait_for

CONFIG, KEY = SHARED / "lab.yaml", SHARED / "key"
SWEEP = "run search_spaces/ablation.yaml --demo --set compute_dtype=float32"

SSHD = f"""
HostKey {KEY}
AuthorizedKeysFile {KEY}.pub
StrictModes no
UsePAM no
PidFile none
"""


def build():
    exported = " ".join(f"{name}={value}" for name, value in build_network().items())
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    (SHARED / "sshd").write_text(SSHD)
    sh(f"mkdir /run/sshd && ssh-keygen -q -t ed25519 -N '' -f {KEY}")

    config = yaml.safe_load(Path("cluster/lab.yaml").read_text())
    config["provider"] |= {"head_ip": ADDRESSES["head"], "worker_ips": [ADDRESSES["worker1"], ADDRESSES["worker2"]]}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": str(KEY)}
    config["setup_commands"] = [f"echo 'export {exported}' >> ~/.bashrc"]  # nothing can be downloaded here
    config["worker_start_ray_commands"][-1] += " --num-cpus=1"  # they share this machine's cores
    CONFIG.write_text(yaml.safe_dump(config))
    machines = [Machine(name, f"/usr/sbin/sshd -D -f {SHARED}/sshd") for name in ("head", "worker1", "worker2")]
    wait_for(lambda: all("[listener]" in machine.programs() for machine in machines))
    return machines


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
        sh(f"ray exec {CONFIG} 'cat sweep.log; cate-sweep status; ray status'")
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

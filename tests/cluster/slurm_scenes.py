"""What researchers do with slurm.sbatch. This runs as the laptop: python -m tests.cluster.slurm_scenes SCENE"""

import os
import re
import sys

import cate_sweep
from cate_sweep import Results
from tests.cluster.network import sh
from tests.cluster.slurm_site import STATE, STUDY, Job, start_slurm
from tests.faults.support import assert_same_rows, parts, planted_space, wait_for
from tests.support import cli

SPACE = STUDY / "my space" / "space.yaml"  # 12 trials


def sweep(slurm_options, out, faults=()):
    return Job(slurm_options, SPACE.relative_to(STUDY), "--out", out, "--pack", "1", faults=faults)


def assert_as_if_undisturbed(out):
    os.environ["PLANTED"] = str(STUDY)
    cate_sweep.run(SPACE, out=STUDY / "calm", executor="ray")
    assert_same_rows(STUDY / out, STUDY / "calm")


def trainers(node):
    """The processes that train a pack on a node, each with its environment."""
    pids = re.findall(r"(\d+) ray::ImplicitFunc.train", node.programs())
    return {pid: environment_of(node, pid) for pid in pids}


def status_of(node, pid, field):
    return re.search(rf"^{field}:\s+(\S+)", (node.disk / "proc" / pid / "status").read_text(), re.MULTILINE)[1]


def environment_of(node, pid):
    """The environment of a worker's raylet. A worker overwrites its own with its title."""
    pairs = (node.disk / "proc" / status_of(node, pid, "PPid") / "environ").read_text().split("\0")
    return dict(pair.split("=", 1) for pair in pairs if pair)


def hangs_on_both_nodes(job, out):
    """Whether both of a job's workers have reached a trial with the planted gain of 3."""
    return job.n_started == len(parts(STUDY / out)) + 2 == 8


def two_jobs(nodes):
    """Two jobs share both nodes. One is cancelled, and resumed on one node; the other does not notice."""
    jobs = {out: sweep("--nodes=2 --gres=gpu:1", out, ["hang-3"]) for out in ("first out", "second out")}
    for out, job in jobs.items():
        job.run_until(lambda job=job, out=out: hangs_on_both_nodes(job, out))
        assert "Nodes: 2. CPUs: 2. GPUs: 2. Memory for training: 5.6 GB." in job.log
    first, second = jobs.values()
    tokens = set()
    for node in nodes:
        environments = trainers(node).values()
        assert sorted(each["CUDA_VISIBLE_DEVICES"] for each in environments) == ["0", "1"]
        assert all(status_of(node, pid, "Cpus_allowed_list").isdecimal() for pid in trainers(node))  # one core
        tokens |= {each["RAY_AUTH_TOKEN"] for each in environments}
        modes = {path.name: path.stat().st_mode & 0o777 for path in node.disk.glob("tmp/*") if path.name != "home"}
        assert set(modes.values()) == {0o700}, modes
    assert len(tokens) == 2
    folders = STATE, STUDY, *(node.disk / "tmp" for node in nodes)
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    for token in tokens:
        assert not any(token in node.programs() for node in nodes)
        assert not any(token.encode() in path.read_bytes() for path in files)
    head = re.search(r"--gcs-address=(\S+)", nodes[1].programs())[1]
    stranger = cli("run", SPACE, "--address", head, "--out", STUDY / "stranger")
    assert stranger.returncode == 2 and "auth" in stranger.stderr.splitlines()[-2].lower(), stranger.stderr

    sh(f"scancel {first.id}")
    assert first.end()[0] == "CANCELLED"
    assert first.log.endswith("Finished trials are kept; the same command goes on from here.\n")
    assert (len(Results(STUDY / "first out").trials()), parts(STUDY / "first out")) == (6, [])
    assert [[each["SLURM_JOB_ID"] for each in trainers(node).values()] for node in nodes] == [[second.id]] * 2

    (second.planted / "hang-3").unlink()
    resumed = sweep("--nodes=1", "first out")
    assert second.end() == resumed.end() == ("COMPLETED", 0)
    assert (second.n_started, resumed.n_started) == (12, 6)
    assert "Nodes: 1. CPUs: 1. GPUs: 0." in resumed.log
    for out in jobs:
        assert not (log := STUDY / out / "ray.log").exists(), f"{log}: {log.read_text()}"
        assert_as_if_undisturbed(out)


def time_limit(nodes):
    """A job that has stored trials is requeued and finishes. One that has stored nothing is not requeued."""
    job = sweep("--nodes=2 --gpus=2", "out", ["hang-3"])
    job.run_until(lambda: hangs_on_both_nodes(job, "out"))
    job.near_time_limit()
    job.run_until(lambda: job["JobState"] == "PENDING")
    assert (len(Results(STUDY / "out").trials()), parts(STUDY / "out")) == (6, [])
    (job.planted / "hang-3").unlink()
    sh(f"scontrol update job={job.id} TimeLimit=60")
    assert job.end() == ("COMPLETED", 0)
    assert (job["Restarts"], job.n_started) == ("1", 8 + 6)
    assert re.search("goes back into the queue.*12 of 12 trials are in out", job.log, re.DOTALL)
    assert_as_if_undisturbed("out")


def no_progress(nodes):
    """A job of an array, on one node, is warned of its limit each time. It is requeued only while it gets further."""
    job = sweep("--array=7 --output=slurm-%j.out", "out", ["hang-3"])
    job.run_until(lambda: job.n_started == 7)
    (node,) = filter(trainers, nodes)
    hosts = re.findall(r'(\S+):\d+ .*users:\(\("(?!slurm)', node.inside("ss", "-Hltnp"))
    assert hosts and set(hosts) <= {"127.0.0.1", "[::ffff:127.0.0.1]"}, hosts
    job.near_time_limit()
    job.run_until(lambda: job["JobState"] == "PENDING")
    sh(f"scontrol update job={job.id} TimeLimit=60")
    job.run_until(lambda: job.n_started == 8)
    job.near_time_limit()
    assert (job.end(), job["Restarts"]) == (("FAILED", 2), "1")
    assert "Submit it with a longer --time" in job.log


def endings(nodes):
    """The sweep's exit status is the job's, and a failed job is not requeued."""
    whole_nodes = Job("--nodes=2 --cpus-per-task=2 --mem=0", SPACE, "--dry-run")
    assert whole_nodes.end() == ("COMPLETED", 0)
    assert "Nodes: 2. CPUs: 4. GPUs: 0." in whole_nodes.log
    failing = sweep("--nodes=1", "out", ["raise-4"])
    misspelt = Job("--nodes=2", "no space.yaml")
    without_gpu = Job("--nodes=2", SPACE, "--set", "device=cuda")
    for job, status, message in [
        (failing, 1, "3 trials could not run"),
        (misspelt, 2, "no space.yaml"),
        (without_gpu, 2, "finds no GPU"),
    ]:
        assert (job.end(), job["Restarts"]) == (("FAILED", status), "0")
        assert message in job.log


def bad_starts(nodes):
    """A job is cancelled while Ray starts. Then one meets a node on which nothing can be written."""
    job = sweep("--nodes=2", "out")
    job.run_until(lambda: "gcs_server" in nodes[0].programs())
    sh(f"scancel {job.id}")
    assert job.end()[0] == "CANCELLED"

    nodes[1].inside("mount", "-o", "remount,ro", "/tmp")
    job = sweep("--nodes=2", "out")
    assert job.end() == ("FAILED", 2)
    assert re.search("worker2: .*Read-only file system.*Error: Ray did not start", job.log, re.DOTALL)


def assert_nothing_is_left(node):
    def programs():
        return [line for line in node.programs().splitlines()[1:] if not re.search(r"slurmd -D|\d ps -", line)]

    try:
        wait_for(lambda: not programs(), seconds=10, pause=0.5)
    finally:
        print(*programs(), sep="\n")
    left = [*node.disk.glob("tmp/*"), *node.disk.glob("tmp/home/.ray"), *node.disk.glob("dev/shm/*")]
    assert [path.name for path in left] == ["home"], left
    names, counts = (line.split() for line in (node.disk / "proc/1/net/snmp").read_text().splitlines()[:2])
    assert counts[names.index("OutNoRoutes")] == "0", "something tried to reach an address outside the cluster"


def main(scene):
    nodes = start_slurm()
    planted_space(SPACE.parent)
    try:
        globals()[scene](nodes)
    finally:
        logs = {path.name: path.read_text() for path in sorted(STUDY.glob("slurm-*.out"))}
        for name, text in logs.items():
            print(f"--- {name}\n{text}", flush=True)
    assert not any("Traceback" in text for text in logs.values())
    for node in nodes:
        assert_nothing_is_left(node)


if __name__ == "__main__":
    main(sys.argv[1])

"""The real command, stopped by signals."""

import os
import random
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from cate_sweep import Results, summarize
from tests.cluster.sealing import sealed
from tests.faults.support import assert_same_rows, parts, planted_space, rows, started, wait_for
from tests.support import COMMAND, cli

pytestmark = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="finds processes through Linux's /proc")

STOPPED = "Stopped. Finished trials are kept; the same command goes on from here."


def processes():
    """Of each live process: its parent and its command."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, parent = (folder / "stat").read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                found[int(folder.name)] = int(parent), (folder / "cmdline").read_text(errors="replace")
    return found


def family(pid):
    """The commands of all that descend from a process."""
    everyone, members = processes(), [pid]
    for member in members:
        members += [child for child, (parent, _) in everyone.items() if parent == member]
    return {member: everyone[member][1] for member in members[1:]}


def stop(driver, number):
    """Signals its group as a terminal does. Gives its status and messages, once nothing of its Ray is left."""
    members = family(driver.pid)
    folders = [Path(command.split("\0")[-2]) for command in members.values() if "cleanup.py" in command]
    assert all(folder.stat().st_mode & 0o777 == 0o700 for folder in folders)  # workers import code from there
    os.killpg(driver.pid, number)
    messages = driver.communicate(timeout=120)[1]
    wait_for(lambda: not members.keys() & processes().keys() and not any(map(Path.exists, folders)), seconds=20)
    return driver.returncode, [line for line in messages.splitlines() if " trials, 0 failed" not in line]


def finished(out):
    """The rows of each trial that has them, after checking that none is there twice."""
    if not (out / "plan.parquet").exists():
        assert not parts(out)
        return {}
    stored = rows(out)
    ids = [trial["trial_id"] for trial in stored["trials"]]
    found = {id: {kind: [row for row in stored[kind] if row["trial_id"] == id] for kind in stored} for id in ids}
    assert len(found) == len(ids)
    assert all((len(trial["epochs"]), len(trial["predictions"])) == (6, 16) for trial in found.values())
    if ids:
        summarize(Results(out))
    return found


def test_each_way_of_stopping_keeps_finished_trials_and_leaves_nothing_running(plant, tmp_path):
    command = "run", planted_space(tmp_path), "--executor=ray", "--out", (out := tmp_path / "out"), "--pack", 1

    with started(*command) as driver:
        wait_for(lambda: any("gcs_server" in each for each in family(driver.pid).values()))
        assert stop(driver, signal.SIGINT) == (130, [STOPPED])

    before = {}
    for gain, number, ending in (2, signal.SIGKILL, (-9, [])), (3, signal.SIGTERM, (130, [STOPPED])):
        plant(f"hang-{gain}")  # so that the signal finds workers busy
        with started(*command) as driver:
            wait_for(lambda: len(parts(out)) > len(before))  # noqa: B023
            assert stop(driver, number) == ending
        after = finished(out)
        assert len(before) < len(after) < 12
        assert before.items() <= after.items()
        before = after
    assert not parts(out)


@pytest.mark.slow
def test_twenty_kills_at_random_moments(plant, tmp_path):
    space, out, calm = planted_space(tmp_path, gains=60), tmp_path / "out", tmp_path / "calm"
    assert cli("run", space, "--out", calm).returncode == 0
    command, rng, before = ("run", space, "--executor=ray", "--out", out, "--pack", 2), random.Random(0), {}
    faults = plant("slow", "trained")

    def writing():
        return [*out.glob(".draft-*"), *out.glob("*/.draft-*")]

    for kill in range(20):
        with started(*command) as driver:
            # Start-up takes most of a short run, so moments are counted from points spread over all of it.
            point = rng.choice(["launch", "ray", "rows", "rows", "write", "merge"])
            if point != "launch":
                wait_for(lambda: any("cleanup.py" in each for each in family(driver.pid).values()))
            if point in ("rows", "write", "merge"):
                wait_for(lambda old={*parts(out)}: {*parts(out)} - old)  # noqa: B008
            if point == "merge":
                driver.terminate()
                wait_for(lambda: [*out.glob(".draft-*")] or driver.poll(), pause=0)
            if point == "write":
                wait_for(writing, pause=0)
            time.sleep(rng.random() * {"launch": 6, "ray": 6, "rows": 1, "write": 0.002, "merge": 0.05}[point])
            seen = len(parts(out))
            assert stop(driver, signal.SIGKILL)[0] == -9
        after = finished(out)
        print(f"kill {kill + 1} after {point}: {len(after)} trials, {seen} parts, {len(writing())} drafts")
        assert before.items() <= after.items()
        before = after

    plant("trained")
    assert cli(*command).returncode == 0
    assert 0 < len((faults / "trained").read_text().splitlines()) == 180 - len(before)
    assert len(Results(out).trials()) == 180
    assert_same_rows(out, calm)


@pytest.mark.slow
def test_a_disk_that_really_fills_up(plant, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    command = "run", planted_space(tmp_path), "--executor=ray", "--pack", "1", "--out"
    script = 'mount -t tmpfs -o size=150k disk disk; "$@"; status=$?; cp -r disk out; exit $status'
    small = [*sealed("--mount"), "sh", "-c", script, "sh", *COMMAND, *command, disk]
    done = subprocess.run(small, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 1
    assert re.match(rf"Error: {disk}/.* No space left on device", done.stderr.splitlines()[-1])
    assert "Traceback" not in done.stderr
    before = finished(tmp_path / "out")
    assert 0 < len(before) < 12
    assert cli(*command, tmp_path / "out").returncode == 0
    assert before.items() < (after := finished(tmp_path / "out")).items()
    assert len(after) == 12

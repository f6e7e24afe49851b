"""`status`, on running sweeps and on those that have ended in each way."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import cate_sweep
from cate_sweep import Incomplete, InputError, Results
from cate_sweep.cli import app
from cate_sweep.engine import training
from cate_sweep.execution import heartbeat, pace, packing, worker
from cate_sweep.execution.driver import Driver
from cate_sweep.execution.interrupts import handler_restored
from cate_sweep.execution.messages import Completed, Progress
from cate_sweep.execution.progress import Display
from tests.execution.test_executors import chatty_space
from tests.support import toy_space

FORMAT_1 = Path(__file__).parents[1] / "store" / "format-1"
LINEAR = {"method": "linear", "params": {"epochs": 6, "validation": 0.34}, "studies": {"lr": {"lr": [0.01, 0.1]}}}


def after_each_message(monkeypatch, action):
    """Makes workers report every epoch, and calls `action` once the driver has taken each message."""
    receive = Driver.receive
    monkeypatch.setattr(training, "_TURN_STEPS", 1)
    monkeypatch.setattr(worker, "_PROGRESS_SECONDS", 0)
    monkeypatch.setattr(Driver, "receive", lambda self, pack, said: (receive(self, pack, said), action(pack, said)))


def rewrite(folder, process=(), **fields):
    record = json.loads((folder / "status.json").read_text())
    (folder / "status.json").write_text(json.dumps(record | fields | {"process": record["process"] | dict(process)}))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return cate_sweep.run(toy_space(folder, **LINEAR), out=folder / "out").folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_a_running_sweep_shows_its_counts_and_the_curves_that_it_later_stores(tmp_path, monkeypatch):
    out, seen, shares = tmp_path / "out", [], []

    def look(pack, message):
        shares.append(isinstance(message, Progress) and message.share)
        if shares.count(5 / 6) == 2 and not seen:  # near the end of the second pack
            since = time.time()
            while (now := cate_sweep.status(out)).updated < since + 0.02:
                time.sleep(0.01)
            seen.extend([now, pack.stage_runs])

    monkeypatch.setattr(heartbeat, "_NEWS_SECONDS", 0.01)
    monkeypatch.setattr(heartbeat, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(pace, "_SHORTEST_SECONDS", 0)
    after_each_message(monkeypatch, look)
    results = cate_sweep.run(toy_space(tmp_path, **LINEAR), out=out, executor="local", pack=3)
    status, (pack,) = seen[0], seen[0].packs
    assert (status.state, status.done, status.planned, status.failed, pack.models) == ("running", 3, 6, 0, 3)
    assert status.seconds_left > 0
    rows = results.trials()
    own = rows[[(row.subject, row.lr) in {(r.split.subject, r.stage.lr) for r in seen[1]} for row in rows.itertuples()]]
    medians = results.epochs().merge(own[["trial_id"]]).groupby("epoch").median(numeric_only=True)[:5]
    np.testing.assert_allclose(pack.loss.points, medians.loss)
    np.testing.assert_allclose(pack.validation.points, medians.validation_accuracy)
    assert "3 of 6 trials done, 0 failed, about" in str(status) and " 5/6 " in str(status)


@pytest.mark.parametrize(("seconds", "epochs"), [(60, [1, 2, 3, 4, 5]), (1, [1, 3]), (0.01, [1])])
def test_a_pack_reports_as_often_as_its_turns_are_slow(tmp_path, monkeypatch, seconds, epochs):
    shares = []
    after_each_message(monkeypatch, lambda pack, message: shares.append(getattr(message, "share", None)))
    monkeypatch.setattr(training, "_TURN_STEPS", 500)
    monkeypatch.setattr(training, "time", SimpleNamespace(perf_counter=count(0, seconds).__next__))
    cate_sweep.run(toy_space(tmp_path, **LINEAR), out=tmp_path / "out", executor="local", pack=6)
    assert [round(6 * share) for share in shares if share] == epochs


def test_the_time_left_is_exact_at_a_steady_pace_even_if_a_later_pack_resumes(tmp_path, monkeypatch):
    """On this test's clock, a pack's epoch takes a minute."""
    clock, shown, shares = [0], [], []

    def stop(pack, message):
        shares.append(isinstance(message, Progress) and message.share)
        if shares[-1] == 3 / 6:
            raise KeyboardInterrupt

    def receive(self, pack, message, receive=Driver.receive):
        clock[0] += 60
        receive(self, pack, message)

    space, options = toy_space(tmp_path, **LINEAR), {"out": tmp_path / "out", "executor": "local", "pack": 6}
    monkeypatch.setattr(packing, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(packing, "_CHECKPOINT_BYTES_PER_SECOND", float("inf"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_each_message(patch, stop)
        cate_sweep.run(space, overrides=["seeds=[1]"], **options)
    after_each_message(monkeypatch, lambda pack, message: None)
    monkeypatch.setattr(Driver, "receive", receive)
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(Display, "show", lambda self, tally: shown.append(tally.seconds_left))
    cate_sweep.run(space, overrides=["seeds=[0, 1]"], **options)
    assert shown[:2] == [None, None]
    # Seed 0 trains six epochs, and then seed 1 its last three. The first of those cannot be told from its checkpoint.
    assert shown[2:] == pytest.approx([600, 540, 480, 420, 360, 120 * 6 / 5, 60 * 7 / 6, 0], abs=1e-6)


def test_a_finished_sweep_is_read_without_any_large_library_and_is_left_alone(finished):
    before = {path: path.stat().st_mtime_ns for path in [finished, *finished.rglob("*")]}
    code = "import sys, cate_sweep.cli; print(cate_sweep.status(sys.argv[1])); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, finished.parent], capture_output=True, text=True, check=True)
    assert "toy: finished" in done.stdout and "6 of 6 trials done, 0 failed." in done.stdout
    assert not {"torch", "ray", "pandas", "pyarrow"} & set(done.stdout.splitlines()[-1].split())
    assert before == {path: path.stat().st_mtime_ns for path in [finished, *finished.rglob("*")]}


def test_a_stopped_sweep_gives_the_command_that_finishes_it(tmp_path, monkeypatch):
    def stop(pack, message):
        if isinstance(message, Completed):
            raise KeyboardInterrupt

    toy_space(tmp_path / "my study", **LINEAR)
    monkeypatch.chdir(tmp_path / "my study")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_each_message(patch, stop)
        cate_sweep.run("space.yaml", overrides=["seeds=[0, 1]"], executor="local", pack=3)
    monkeypatch.chdir(tmp_path)
    status = cate_sweep.status("my study/results")
    assert (status.state, status.done, status.planned) == ("stopped", 3, 12)
    _, directory, _, _, *arguments = shlex.split(str(status).splitlines()[-1])
    monkeypatch.chdir(directory)
    with handler_restored(signal.SIGTERM):
        app(arguments, standalone_mode=False)
    assert (cate_sweep.status().state, cate_sweep.status().done) == ("finished", 12)


@pytest.mark.parametrize(
    ("host", "silence", "state"), [(None, 0, "killed"), ("node7", 70, "running"), ("node7", 300, "killed")]
)
def test_a_dead_run_is_known_by_its_process_here_and_by_its_silence_elsewhere(copy, host, silence, state):
    (ended := subprocess.Popen(["true"])).wait()
    process = {"pid": ended.pid, "slurm_job": "77"} | ({"host": host} if host else {})
    rewrite(copy, process, state="running", updated=time.time() - silence)
    status = cate_sweep.status(copy)
    assert status.state == state
    assert ("submit the job again" in str(status)) == (state == "killed")


def test_failed_and_diverged_trials_are_counted_also_after_a_resume(tmp_path):
    action = "loss = loss * float('nan') if sys.stdout is sys.sweep_stdout and not 1 / sys.divisor > 1 else loss"
    space = chatty_space(tmp_path, action)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "sweep_stdout", sys.stdout, raising=False)  # which tells training from the probe
        for divisor, seeds in (1, [0]), (0, [0, 1]):
            patch.setattr(sys, "divisor", divisor, raising=False)
            with pytest.raises(Incomplete):
                cate_sweep.run(space, out=tmp_path / "out", executor="local", overrides={"seeds": seeds})
    text = str(cate_sweep.status(tmp_path / "out"))
    assert "9 of 18 trials done (9 diverged), 9 failed." in text
    assert "Last failure: ZeroDivisionError" in text and "call cate_sweep.run again" in text


def test_the_text_fits_a_terminal_whatever_the_names_and_numbers(copy):
    curve = {"metric": "balanced_accuracy", "points": [-1.2345e-20 * step for step in range(10)]}
    pack = {"name": "\x1b[2J" * 30, "models": 256, "share": 0.5, "epochs": 9000, "loss": curve, "validation": curve}
    fields = {"name": "\x1b]0;" * 50, "last_failure": "\r\x07 " * 100, "packs": [pack] * 10, "packs_running": 900}
    rewrite(copy, {"host": "other"}, state="running", updated=time.time(), **fields)
    lines = str(cate_sweep.status(copy)).split("\n")
    assert all(len(line) <= 80 and line.isprintable() for line in lines)
    assert len(lines) <= 24 and "and 890 more" in lines


def test_a_folder_without_a_readable_status_is_counted_from_its_rows(copy, tmp_path):
    old = cate_sweep.status(FORMAT_1)
    assert old.done == len(Results(FORMAT_1).trials()) > 0
    (copy / "status.json").write_text('{"state": "runn')
    assert (cate_sweep.status(copy).state, cate_sweep.status(copy).done) == ("finished", 6)
    (copy / "trials.parquet").unlink()
    assert "toy: stopped\n0 of 6 trials done" in str(cate_sweep.status(copy))
    with pytest.raises(InputError, match="holds no sweep"):
        cate_sweep.status(tmp_path / "nothing")

"""Running another sweep, or a demo, into a folder that holds results."""

import logging
import re
import shlex

import pandas as pd
import pytest

from cate_sweep import Incomplete, InputError, Results, dry_run, run, summarize
from tests.support import toy_space, toy_table

BASE = {"protocol": "within-session", "method": "linear", "tasks": [{"target": "toy"}]}
FAILS_ONCE = """
from pathlib import Path
from sklearn.linear_model import LogisticRegression

class Flaky(LogisticRegression):
    def fit(self, x, y):
        if not (mark := Path(__file__).with_name("failed")).exists():
            mark.touch()
            raise MemoryError
        return super().fit(x, y)
"""


@pytest.fixture
def space(tmp_path):
    studies = {"rate": {"lr": [0.01, 0.1]}}
    return toy_space(tmp_path, toy_table(subjects=1), **BASE, params={"epochs": 1, "folds": 2}, studies=studies)


@pytest.fixture
def out(space, caplog):
    folder = run(space, out=space.parent / "my results").folder
    caplog.set_level(logging.INFO, "cate_sweep")
    return folder


def add_report(folder):
    (folder / "report.html").write_text("the report")
    (folder / "report-figures").mkdir()
    (folder / "report-figures" / "mine.svg").write_text("edited by hand")
    (folder / "tensorboard").mkdir()
    (folder / "notes.txt").write_text("my notes")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def command_after(words, text):
    return shlex.split(re.search(f"{words}: cate-sweep (.*)", text)[1])


@pytest.mark.parametrize(("rates", "n_displaced"), [([0.5], 4), ([0.01, 0.5], 2)])
def test_a_displaced_sweep_is_kept_whole_and_the_printed_commands_bring_it_back(space, out, caplog, rates, n_displaced):
    add_report(out)
    first, table, before = Results(out), summarize(Results(out)).frame, contents(out)
    rows = first.trials(), first.predictions().sort_values(["trial_id", "clip", "window"], ignore_index=True)
    other = {"studies.rate.lr": rates}
    told = dry_run(space, out=out, overrides=other)
    assert f"{n_displaced} finished trials would move" in told and "report would be out of date" in told
    assert contents(out) == before

    assert set(run(space, out=out, overrides=other).trials().lr) == set(rates)
    assert f"held {n_displaced} finished trials" in caplog.text
    _, kept = command_after("To see it", caplog.text)
    archived = Results(kept)
    pd.testing.assert_frame_equal(summarize(archived).frame, table)
    assert len(pd.read_parquet(archived.folder / "trials.parquet")) == n_displaced  # the others are not stored twice
    assert not [*out.glob("report*")] and (out / "notes.txt").exists()
    assert (archived.folder / "tensorboard").exists() and not (out / "tensorboard").exists()
    for name in "sweep.yaml", "report.html", "report-figures/mine.svg":
        assert (archived.folder / name).read_bytes() == before[out / name]

    _, earlier, _, folder = command_after("To bring it back", caplog.text)
    caplog.clear()
    back = run(earlier, out=folder)
    assert "Nothing was left to train" in caplog.text
    pd.testing.assert_frame_equal(back.trials(), rows[0])
    predictions = back.predictions().sort_values(["trial_id", "clip", "window"], ignore_index=True)
    pd.testing.assert_frame_equal(predictions, rows[1])


def test_resuming_changes_nothing_and_extending_is_quiet_but_keeps_the_earlier_space(space, out, caplog):
    earlier = (out / "sweep.yaml").read_text()
    run(space, out=out, overrides={"seeds": [0, 1]})
    (kept,) = (out / "archive").iterdir()
    assert (kept / "sweep.yaml").read_text() == earlier and len(Results(kept).trials()) == 4
    add_report(out)
    before = contents(out / "archive")
    run(space, out=out, overrides={"seeds": [0, 1]})
    assert (out / "report.html").exists() and contents(out / "archive") == before
    assert "archive" not in caplog.text

    run(space, out=out, overrides={"seeds": [0, 1, 2]})
    assert not (out / "report.html").exists() and "report is out of date" in caplog.text


def test_changed_data_is_not_said_to_come_back_with_the_same_search_space(space, out, caplog):
    toy_table(subjects=1, seed=5).to_csv(space.with_name("toy.csv"), index=False)
    run(space, out=out)
    assert "held 4 finished trials" in caplog.text and "undo your change" in caplog.text


def test_a_search_that_tries_a_failed_trial_again_displaces_nothing(tmp_path, caplog):
    (tmp_path / "mine.py").write_text(FAILS_ONCE)
    search = {"search": "tpe", "ranges": {"alpha": {"log": [0.1, 10]}}, "budget": 3, "per_round": 1}
    keys = BASE | {"method": "mine.py:Flaky", "params": {"folds": 2, "validation": 0.3, "signal": "features"}}
    space = toy_space(tmp_path, toy_table(subjects=1, clips=12), **keys, studies={"best": search})
    with pytest.raises(Incomplete):
        run(space, out=tmp_path / "out", executor="local")
    assert len(run(space, out=tmp_path / "out", executor="local").trials()) == 6
    assert "does not include" not in caplog.text


def test_a_demo_and_real_results_never_share_a_folder(space, out, tmp_path):
    demo = {"name": "d", "protocol": "within-session", "method": "linear", "tasks": [{"target": "seed"}]}
    demo |= {"subjects": [1], "sessions": [1], "params": {"epochs": 1, "folds": 2}}
    shown = run(demo, demo=True, out=tmp_path / "demo", executor="local").folder
    own_data = run(space, demo=True, out=tmp_path / "own", executor="local").folder
    cases = (demo, True, out), (space, True, out), (space, False, shown), (space, False, own_data)
    for source, is_demo, folder in cases:
        before = contents(folder)
        for command in run, dry_run:
            with pytest.raises(InputError, match="name a new folder with --out"):
                command(source, demo=is_demo, out=folder)
        assert contents(folder) == before


def test_a_space_that_was_edited_in_its_folder_is_not_offered_as_the_earlier_one(out, caplog):
    own = out / "sweep.yaml"
    own.write_text(own.read_text().replace("[0.01, 0.1]", "[0.5]  # a higher rate"))
    run(own, out=out)
    assert "To bring it back, undo your change" in caplog.text and "cate-sweep run" not in caplog.text

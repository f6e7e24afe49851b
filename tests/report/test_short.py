"""The default summary, and the table of subjects."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cate_sweep.errors import InputError
from cate_sweep.report import summarize
from tests.report.sweeps import ABLATION, SIX_TASKS, made_up
from tests.support import COMMAND, cli


def rows(summary):
    """The first table's cells, by the first cell of each row."""
    return {row[0]: row[1:] for row in summary.document.sections[0].tables[0].rows()}


def in_a_terminal(*arguments, columns):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    with subprocess.Popen([*COMMAND, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        printed = b""
        with suppress(OSError):  # which is how a terminal ends
            while more := os.read(ours, 65536):
                printed += more
    os.close(ours)
    return printed.decode()


@pytest.mark.slow
def test_the_demos_summary_has_at_most_80_lines(tmp_path):
    space = Path(__file__).parents[2] / "search_spaces" / "ablation.yaml"
    assert cli("run", space, "--demo", "--out", tmp_path).returncode == 0
    piped = cli("summarize", tmp_path).stdout.splitlines()
    assert len(piped) <= 80 and max(map(len, piped)) <= 80 and sum("SIMULATED" in line for line in piped) == 5
    assert in_a_terminal("summarize", tmp_path, columns=80).splitlines() == piped


def test_a_sweep_of_the_demos_shape_gets_one_whole_table_for_each_study(tmp_path):
    sweep = made_up(ABLATION, SIX_TASKS, n_subjects=6, simulated=True)
    sweep.trials["accuracy"] += 0.15 * (sweep.trials["subject"].astype(int) % 2) - 0.1
    lines = summarize(sweep.write(tmp_path)).render().splitlines()
    assert len(lines) <= 80 and max(map(len, lines)) <= 80
    assert sum(line.startswith("Chance") for line in lines) == len(ABLATION)


def test_the_star_marks_what_scipy_finds_significant(tmp_path):
    sweep = made_up(n_subjects=12)
    sweep.trials["accuracy"] += sweep.trials["variant"].map({"no_wtrm": 0.08, "no_nerm": -0.08}).fillna(0)
    scores = sweep.trials.pivot(index="subject", columns="variant", values="accuracy")
    differences = scores.drop(columns="full").sub(scores["full"], axis=0)
    p = differences.apply(lambda own: stats.permutation_test((own,), np.mean, permutation_type="samples").pvalue)
    found = (p.sort_values() * [3, 2, 1]).cummax() < 0.05
    assert found.sum() == 2

    summary = summarize(sweep.write(tmp_path))
    for variant, own in (100 * scores[found.index]).items():
        assert rows(summary)[variant] == [f"{own.mean():.1f} ± {own.std():.1f}{'*' if found[variant] else ''}"]
    for format, star in {"table": "*", "markdown": r"\*", "latex": "$^*$", "html": "*"}.items():
        assert len(re.findall(rf"\d{re.escape(star)}", summary.render(format))) == 2


def test_the_short_summary_keeps_every_warning_and_leaves_out_what_is_usual(tmp_path):
    sweep = made_up()
    usual = summarize(sweep.write(tmp_path / "usual"))
    assert not usual.document.sections[0].notes and "last epoch" in usual.caveats()

    sweep.manifest.tasks[0].notes = ["b: left out 3 clips."]
    sweep.trials = sweep.trials[1:].assign(cut_in_recording=True, target_access="unlabelled-test", simulated=True)
    sweep.trials.loc[9, "status"] = "diverged"
    text = summarize(sweep.write(tmp_path / "doubtful")).render(width=300)
    for warning in "left out 3", "Unfinished", "1 trial diverged", "cut inside", "the test data too", "SIMULATED":
        assert warning in text


def test_by_subject_has_each_subjects_mean_and_their_mean(tmp_path):
    sweep = made_up(n_subjects=11, sessions=(1, 2), seeds=(0, 1))
    results = sweep.write(tmp_path)
    summary = summarize(results, by="subject")
    means = sweep.trials.pivot_table("accuracy", "subject", "variant", sort=False)
    expected = 100 * pd.concat([means, means.agg(["mean", "std"]).set_axis(["Mean", "SD"])])
    assert list(rows(summary)) == [*map(str, range(1, 12)), "Mean", "SD"]
    assert rows(summary) == {subject: [f"{score:.1f}" for score in own] for subject, own in expected.iterrows()}
    stored = summary.frame.pivot(index="subject", columns="name", values="score")
    assert stored.loc[means.index, "variant=" + means.columns].to_numpy() == pytest.approx(means.to_numpy())
    with pytest.raises(InputError, match="Did you mean 'subject'"):
        summarize(results, by="subjects")


def test_by_subject_shows_no_score_that_is_not_in_the_mean(tmp_path):
    sweep = made_up()
    sweep.trials = sweep.trials.query("not (variant == 'no_nerm' and subject == '2')")
    table = rows(summarize(sweep.write(tmp_path), by="subject"))
    assert table["2"] == ["n/a†"] * 4
    others = sweep.trials.query("variant == 'full' and subject != '2'")
    assert table["Mean"][0] == f"{100 * others['accuracy'].mean():.1f}†"


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"simulated": True}, "Only b ran on simulated data"),
        ({"classes": ["left", "right"]}, "different classes"),
        ({"tasks": ["c", "d"]}, "No task is in every folder"),
    ],
)
def test_unlike_folders_are_refused(tmp_path, other, message):
    with pytest.raises(InputError, match=message):
        summarize([made_up().write(tmp_path / "a"), made_up(**other).write(tmp_path / "b")])

"""Follows the tutorial and the README's study on real EEG, with the files, commands and output on their pages.

A `yaml` block is added to the file that its first line names, and an `sh` block is run. A `text` block must be a part
of what the commands before it printed, where `...` stands for anything.
"""

import logging
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from cate_sweep.cli import app

ROOT = Path(__file__).parents[1]
TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text()
README_STUDY = (ROOT / "README.md").read_text().split("\n## ")[1]


def blocks(page):
    return [(token.info, token.content) for token in MarkdownIt().parse(page) if token.type == "fence"]


class Messages(logging.Handler):
    """Prints the package's messages as the installed command does, to whatever standard error is at the time."""

    def emit(self, record):
        print(self.format(record), file=sys.stderr)


def run_command(line):
    """Runs the command in this process, and without Ray, since starting either would take most of the test's time."""
    arguments = shlex.split(line)[1:]
    if arguments[0] == "run":
        arguments += ["--executor", "local"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def is_excerpt(shown, printed):
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    return re.search(pattern, " ".join(printed.split()))


def follow(page):
    printed = ""
    for language, text in blocks(page):
        if language == "yaml":
            with Path(text.splitlines()[0].removeprefix("# ")).open("a") as file:
                file.write(text)
        elif language == "sh" and text.startswith("cate-sweep"):
            printed = "".join(map(run_command, text.splitlines()))
        elif language == "sh":
            printed = subprocess.check_output(["sh", "-ec", text], text=True)
        else:
            assert is_excerpt(text, printed), f"The page shows:\n{text}\nThe commands printed:\n{printed}"


@pytest.fixture
def download(real_eeg, tmp_path, monkeypatch, caplog):
    """Works in a folder that holds only the recordings, as a reader's does after the download."""
    (tmp_path / "eegmat").mkdir()
    for file in (real_eeg / "eegmat").glob("*.edf"):
        (tmp_path / "eegmat" / file.name).symlink_to(file)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(logging.getLogger("cate_sweep"), "handlers", [Messages()])
    caplog.set_level(logging.INFO, "cate_sweep")


def test_the_tutorial_prints_what_its_page_shows(download):
    follow(TUTORIAL)

    figure = "results/arithmetic/report-figures/01-alignment-effects.svg"
    assert figure in TUTORIAL
    assert "Tangent space" in Path(figure).read_text()


def test_the_readme_shows_the_study_and_the_table_of_the_tutorial():
    study, commands, table = (text for _, text in blocks(README_STUDY))
    assert ("yaml", study) in blocks(TUTORIAL)
    assert all(("sh", command) in blocks(TUTORIAL) for command in commands.splitlines(keepends=True))
    assert any(table in text for language, text in blocks(TUTORIAL) if language == "text")

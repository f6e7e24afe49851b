import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from cate_sweep.cli import results as commands
from cate_sweep.errors import InputError
from cate_sweep.report import summarize
from tests.report.sweeps import ABLATION, made_up


def invoke(*arguments):
    app = typer.Typer()
    app.command()(commands.summarize)
    app.command()(commands.report)
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def test_csv_goes_to_standard_output_and_its_caveats_do_not(tmp_path, monkeypatch):
    results = made_up(ABLATION).write(tmp_path / "results" / "only")
    monkeypatch.chdir(tmp_path)
    run = invoke("summarize", "--format", "csv", "--metric", "f1", "--metric", "auroc", "--study", "mask")
    assert run.stdout == summarize(results, ["f1", "auroc"], "mask").render("csv")
    assert "mask: Training used" in run.stderr


@pytest.mark.parametrize("command", ["summarize", "report"])
def test_a_folder_without_a_sweep_is_bad_input(tmp_path, command):
    with pytest.raises(InputError, match="holds no sweep"):
        invoke(command, str(tmp_path))


def test_summarize_imports_nothing_slow(tmp_path):
    made_up().write(tmp_path)
    script = "import sys; from cate_sweep.cli.results import summarize; summarize(sys.argv[1:]); print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", script, tmp_path], encoding="utf-8").split())
    assert "no_nerm" in words
    assert not words & {"torch", "ray", "matplotlib", "sklearn", "scipy.stats", "jinja2", "optuna", "mne"}

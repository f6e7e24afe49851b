"""A folder from somebody else makes `export` run no code, until the user names that code."""

import re
import shlex

import pytest
from typer.testing import CliRunner

from cate_sweep import InputError, Results, export, predict, run
from cate_sweep.cli import app
from tests.estimators.support import clips, space_on

MARK = "open(__file__ + '.ran', 'w').close()\n"
METHOD = "from sklearn.linear_model import LogisticRegression\n\ndef mine():\n    return LogisticRegression()\n"
READER = """
import numpy as np
from cate_sweep import Dataset, Recording

class Mine(Dataset):
    def read(self, request):
        x = np.random.default_rng(0).normal(size=(12, 2, 64)) * 10
        yield Recording.from_clips(x, list("abbaabababba"), 64, ("C3", "C4"), subject=1)
"""


def send(folder, tmp_path, monkeypatch, code):
    """Returns the sweep as its recipient has it: with code of the sender's choice, and another user's cache."""
    code.with_name("theirs.py").write_text(MARK + code.read_text())
    space = folder / "sweep.yaml"
    space.write_text(space.read_text().replace(code.name, "theirs.py"))
    monkeypatch.setenv("CATE_SWEEP_CACHE", str(tmp_path / "their cache"))
    return code.with_name("theirs.py.ran")


def test_a_method_is_run_once_it_is_named(tmp_path, monkeypatch):
    (code := tmp_path / "mine.py").write_text(METHOD)
    folder = run(space_on(tmp_path, clips(), "mine.py:mine"), out=tmp_path / "out", executor="local").folder
    export(folder, tmp_path / "own.safetensors", fold=1)
    mark = send(folder, tmp_path, monkeypatch, code)
    with pytest.raises(InputError, match="only if you name it") as refusal:
        export(folder, tmp_path / "model.safetensors", fold=1)
    assert not mark.exists()
    (method,) = shlex.split(re.search("--method (.*)", str(refusal.value))[1])
    assert export(folder, tmp_path / "model.safetensors", fold=1, method=method).exists() and mark.exists()


def test_the_plan_cannot_name_an_installed_function(tmp_path):
    folder = run(space_on(tmp_path, clips(), ["mdm", "csp_lda"]), out=tmp_path / "out", executor="local").folder
    plan = Results(folder).plan
    plan.manifest.studies[0].configs["method=mdm"] = {"method": "os:makedirs", "name": str(tmp_path / "made")}
    plan.write(folder / "plan.parquet")
    with pytest.raises(InputError, match="only if you name it"):
        export(folder, tmp_path / "model.safetensors", config="method=mdm", fold=1)
    assert not (tmp_path / "made").exists()


def test_a_reader_is_run_once_the_user_has_run_it(tmp_path, monkeypatch):
    (code := tmp_path / "mine.py").write_text(READER)
    space = space_on(tmp_path, clips(), "mdm", datasets={"toy": {"reader": "mine.py:Mine"}})
    folder = run(space, out=tmp_path / "out", executor="local").folder
    export(folder, tmp_path / "own.safetensors", fold=1)
    mark = send(folder, tmp_path, monkeypatch, code)
    with pytest.raises(InputError, match="If you trust") as refusal:
        export(folder, tmp_path / "model.safetensors", fold=1)
    assert not mark.exists()
    assert CliRunner().invoke(app, shlex.split(re.search("run: cate-sweep (.*)", str(refusal.value))[1])).exit_code == 0
    assert export(folder, tmp_path / "model.safetensors", fold=1).exists()


def test_a_refusal_names_all_the_code_that_its_advice_would_run(tmp_path, monkeypatch):
    for name, code in {"mine": READER, "unused": READER, "method": METHOD}.items():
        (tmp_path / f"{name}.py").write_text(code)
    datasets = {"toy": {"reader": "mine.py:Mine"}, "spare": {"reader": "unused.py:Mine"}}
    space = space_on(tmp_path, clips(), "method.py:mine", datasets=datasets)
    folder = run(space, out=tmp_path / "out", executor="local").folder
    monkeypatch.setenv("CATE_SWEEP_CACHE", str(tmp_path / "their cache"))
    with pytest.raises(InputError, match=r"mine\.py.*unused\.py.*method\.py.*data check"):
        export(folder, tmp_path / "model.safetensors", fold=1, method="mdm")


def test_the_name_in_a_model_stays_one_word_of_a_command(tmp_path):
    (tmp_path / "a; touch b.py").write_text(METHOD)
    results = run(space_on(tmp_path, clips(), "a; touch b.py:mine"), out=tmp_path / "out", executor="local")
    with pytest.raises(InputError, match="If you trust") as refusal:
        predict(export(results.folder, tmp_path / "model.safetensors", fold=1), clips()["x"])
    assert shlex.split(re.search("--method (.*)", str(refusal.value))[1]) == ["path/to/a; touch b.py:mine"]

"""The two executors, and the choice between them."""

import sys

import numpy as np
import pytest

import cate_sweep
from cate_sweep import Incomplete, InputError, Results
from cate_sweep.execution.ray_tune.executor import RayExecutor
from tests.faults.support import assert_same_rows
from tests.support import TINY, cli, toy_space

CHATTY = """
import sys
import torch.nn.functional as F
from torch import nn
from cate_sweep import Method, Model, Stage


class Network(Model):
    def __init__(self, shape):
        super().__init__()
        self.head = nn.Linear(12, shape.n_classes)

    def features(self, x):
        return x.flatten(1)

    def loss(self, batch):
        loss = F.cross_entropy(self(batch.x), batch.y)
        print("the loss is", loss)
        ACTION
        return loss


class Chatty(Method):
    lr: float = 0.01

    def stages(self, context):
        return [Stage("train", Network, 2, 16, lr=self.lr)]
"""


def chatty_space(folder, action="pass", **keys):
    (folder / "chatty.py").write_text(CHATTY.replace("ACTION", action))
    return toy_space(folder, method="chatty.py:Chatty", params={}, studies={"lr": {"lr": [0.01, 0.02, 0.03]}}, **keys)


@pytest.fixture
def no_ray(monkeypatch):
    def refuse(executor):
        raise ConnectionRefusedError

    monkeypatch.setattr(RayExecutor, "start", refuse)


def test_all_executors_give_the_same_rows_and_ray_keeps_what_models_print(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    space = chatty_space(tmp_path)
    studies = "studies.cate={method: [cate], variant: [full, no_wtrm, no_pretrain]}"
    overrides = [studies, *(f"params.{name}={value}" for name, value in TINY.items() if name != "lr"), "compile=true"]
    done = cli("run", space, "--executor=ray", "--out", tmp_path / "ray", *(f"--set={text}" for text in overrides))
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert (tmp_path / "ray" / "models.log").read_text().count("the loss is tensor(") == 9 * 2 * 2
    assert done.stderr.count("Network trains uncompiled, which is slower: no C++ compiler was found") == 1

    for executor in "local", "auto":
        cate_sweep.run(space, out=tmp_path / executor, overrides=overrides, executor=executor)
        assert_same_rows(tmp_path / executor, tmp_path / "ray")


def test_the_local_executor_stops_at_a_breakpoint_in_each_step_and_only_there(tmp_path, monkeypatch, capsys):
    losses = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: losses.append(sys._getframe(1).f_locals["loss"].item()))
    results = cate_sweep.run(chatty_space(tmp_path, "breakpoint()"), out=tmp_path / "out", executor="local")
    assert len(losses) == capsys.readouterr().out.count("the loss is tensor(") == 9 * 2 * 2
    assert np.mean(losses) == pytest.approx(results.epochs().loss.mean())

    stacked = cate_sweep.run(chatty_space(tmp_path), out=tmp_path / "stacked")
    assert stacked.trials().stack_size.min() > 1
    np.testing.assert_allclose(np.sort(stacked.epochs().loss), np.sort(results.epochs().loss), rtol=1e-5)


@pytest.mark.usefixtures("no_ray")
def test_auto_trains_only_a_tiny_sweep_without_ray(tmp_path):
    space = toy_space(tmp_path)
    assert len(cate_sweep.run(space, out=tmp_path / "tiny").trials()) == 3
    for place, options in enumerate([{"overrides": ["params.epochs=5000"]}, {"demo": True}, {"executor": "ray"}]):
        with pytest.raises(ConnectionRefusedError):
            cate_sweep.run(space, out=tmp_path / f"other-{place}", **options)


@pytest.mark.parametrize("action", ["1 / 0", "sys.exit(0)"])
def test_a_local_error_costs_only_its_trials(tmp_path, action):
    space = chatty_space(tmp_path, f"if sys.stdout is sys.sweep_stdout and batch.step == 3 and loss < 0.45: {action}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "sweep_stdout", sys.stdout, raising=False)  # which tells training from the probe
        with pytest.raises(Incomplete, match=r"could not run. The first error: (ZeroDivisionError|SystemExit)"):
            cate_sweep.run(space, out=tmp_path / "out", executor="local")
    assert 0 < len(Results(tmp_path / "out").trials()) < 9
    assert "chatty.py" in (tmp_path / "out" / "failures.log").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"executor": "locl"}, "Did you mean 'local'"), ({"executor": "local", "address": "auto"}, "Give one of them")],
)
def test_an_executor_that_cannot_be_had_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        cate_sweep.run(toy_space(tmp_path), out=tmp_path / "out", **options)

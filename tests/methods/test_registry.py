"""A built-in method takes one file and one line."""

import ast
from pathlib import Path

from cate_sweep import methods
from cate_sweep.cli.listing import list_parameters
from tests.support import plan_of, toy_space, train

TOY = '''
import math

from torch import nn

from cate_sweep import Method, Model, Stage


class ToyModel(Model):
    def __init__(self, shape, gain):
        super().__init__()
        self.head, self.gain = nn.Linear(math.prod(shape.sample), shape.n_classes), gain

    def features(self, x):
        return self.gain * x.flatten(1)


class Toy(Method):
    """A scaled linear model."""

    gain: float = 1.0

    def stages(self, context):
        return [Stage("train", ToyModel, 20, 16, {"gain": self.gain}, lr=0.05)]
'''


def test_a_toy_method_is_listed_swept_and_trained(tmp_path, monkeypatch):
    (tmp_path / "toy_method.py").write_text(TOY)  # the one file
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(methods.BUILT_IN, "toy", "toy_method:Toy")  # the one line

    assert "toy: A scaled linear model.\n  gain" in list_parameters()
    plan = plan_of(toy_space(tmp_path, method="toy", params={}, subjects=["s1"], studies={"s": {"gain": [0, 1]}}))
    accuracy = {trial.config.method.gain: train(trial.last).columns["accuracy"] for trial in plan.trials.values()}
    assert accuracy[0] == 0.5 and accuracy[1] > 0.8


def test_no_method_imports_another_and_shared_code_imports_none():
    root = Path(methods.__file__).parent
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        modules = [node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        imported = {module.split(".")[2] for module in modules if module.startswith("cate_sweep.methods.")}
        assert not (imported - {own}) & methods.BUILT_IN.keys(), path

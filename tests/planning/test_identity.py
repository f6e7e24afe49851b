"""Which edits to code give a trial a new id, and which do not."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from cate_sweep import Context, Stage
from cate_sweep.methods import BUILT_IN, find_method
from cate_sweep.methods.linear import Linear
from cate_sweep.planning.identity import stage_key
from cate_sweep.protocols import PROTOCOLS
from cate_sweep.source_code import reachable
from tests.support import plan_of, toy_space

EXAMPLE = (Path(__file__).parents[2] / "search_spaces" / "my_method.py").read_text()
NETWORK = EXAMPLE[EXAMPLE.index("class Network") : EXAMPLE.index("class MyMethod")]
IMPORTS = EXAMPLE[: EXAMPLE.index("class Network")]


def ids(folder, method="mine.py:MyMethod", **files):
    path = toy_space(folder, method=method, params={})
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    return plan_of(path).trials.keys()


def edited(text, old, new):
    assert old in text
    return text.replace(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("nn.GELU()", "nn.ReLU()"),
        ("import torch.nn.functional as F", "import torch.special as F"),
        ("batch_size=64", "batch_size=32"),
        ("lr: float = 1e-3", "lr: float = 1e-2"),
        ("class MyMethod(Method):", "LIMIT = 1\nclass MyMethod(Method):"),
        ("class MyMethod(Method):", "Network.cuda_graphs = False\nclass MyMethod(Method):"),
        ("    width: int", "    revision = '2'\n    width: int"),
    ],
)
def test_an_edit_to_a_users_code_gives_new_ids(tmp_path, old, new):
    assert not ids(tmp_path, mine=EXAMPLE) & ids(tmp_path, mine=edited(EXAMPLE, old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# x is", "# the input is"),
        ("A method of your own", "Mine"),
        ("class Network(Model):", 'class Network(Model):\n    """A docstring."""\n'),
        ("nn.Linear(width, shape.n_classes)", "nn.Linear(\n(width),\n  shape.n_classes,\n)"),
        ('"drop_channels"', "'drop_channels'"),
        ("features(self, x)", "features(self, x: torch.Tensor) -> torch.Tensor"),
        ("import math\n", "import json\nimport math\n"),
        ("knobs=knobs)]", "knobs=knobs)]\n\nif __name__ == '__main__':\n    print(Network)"),
        ("knobs=knobs)]", "knobs=knobs, weight_decay=self.decay)]\n\n    decay: float = 0.0"),
    ],
)
def test_an_edit_that_cannot_change_a_result_keeps_the_ids(tmp_path, old, new):
    assert ids(tmp_path, mine=EXAMPLE) == ids(tmp_path, mine=edited(EXAMPLE, old, new))


def test_moving_a_file_or_a_class_keeps_the_ids_and_editing_the_imported_file_does_not(tmp_path):
    original = ids(tmp_path / "a", mine=EXAMPLE)
    assert original == ids(tmp_path / "b", "renamed.py:MyMethod", renamed=EXAMPLE)
    main = edited(EXAMPLE, NETWORK, "from layers import Network\n")
    assert original == ids(tmp_path / "c", mine=main, layers=IMPORTS + NETWORK)
    assert not original & ids(tmp_path / "c", mine=main, layers=IMPORTS + edited(NETWORK, "GELU", "ReLU"))


@pytest.mark.parametrize(
    "line", ["Network.gain = 1", "OPTIONS['gain'] = 1", "OPTIONS.update(gain=1)", "setattr(Network, 'gain', 1)"]
)
def test_a_method_that_reaches_its_model_past_the_stage_counts_as_code(tmp_path, line):
    def version(text):
        return "OPTIONS = {}\n" + edited(EXAMPLE, "        settings = ", f"        {text}\n        settings = ")

    assert not ids(tmp_path, mine=version(line)) & ids(tmp_path, mine=version(line.replace("1", "2")))


def test_importing_the_same_name_from_another_file_gives_new_ids(tmp_path):
    files = {"one": "from torch.nn import GELU as Unit", "two": "from torch.nn import ReLU as Unit"}
    main = "import one, two\nfrom one import Unit\n" + edited(EXAMPLE, "nn.GELU", "Unit")
    assert not ids(tmp_path, mine=main, **files) & ids(tmp_path, mine=edited(main, "from one", "from two"), **files)


def test_a_protocols_new_option_keeps_the_ids(tmp_path, monkeypatch):
    class Extended(PROTOCOLS["cross-corpus"]):
        option: int = 0

    before = ids(tmp_path, "linear")
    monkeypatch.setitem(PROTOCOLS, "cross-corpus", Extended)
    assert ids(tmp_path, "linear") == before


def test_a_stages_new_option_counts_only_away_from_its_default():
    @dataclass(frozen=True)
    class Extended(Stage):
        option: float = 0.0

    (stage,) = Linear().stages(Context(False, False))
    values = stage.name, stage.model, 3, 16
    assert stage_key(Stage(*values), Linear()) == stage_key(Extended(*values), Linear())
    assert stage_key(Stage(*values), Linear()) != stage_key(Extended(*values, option=0.1), Linear())


@pytest.fixture
def renewed_by(monkeypatch):
    """Returns the built-in methods whose stages get new keys when the text of a built-in file is edited."""

    def keys():
        reachable._built_in_module.cache_clear()
        reachable._code_hash.cache_clear()
        methods = {name: find_method(name)() for name in BUILT_IN}
        return {name: [stage_key(s, each) for s in each.stages(Context(True, True))] for name, each in methods.items()}

    def renewed(old, new):
        before, read, found = keys(), Path.read_bytes, []

        def read_edited(path):
            found.append(old.encode() in read(path))
            return read(path).replace(old.encode(), new.encode())

        with monkeypatch.context() as patch:
            patch.setattr(Path, "read_bytes", read_edited)
            after = keys()
        assert any(found) and keys() == before
        return {name for name in before if before[name] != after[name]}

    return renewed


@pytest.mark.parametrize(
    ("old", "new", "renewed"),
    [
        ("nn.init.zeros_(weight)", "nn.init.ones_(weight)", {"linear"}),
        ("_FAR = 50", "_FAR = 5", {"mmd"}),
        ("fixed + strength", "fixed - strength", {"dann", "nsdanet"}),
        ("class Extractor(nn.Sequential)", "class Extractor(nn.Module)", {"cate", "simclr", "contrastive_mixup"}),
        ("# the loss is convex", "# convex", set()),
    ],
)
def test_editing_a_built_in_renews_exactly_the_methods_that_use_that_code(renewed_by, old, new, renewed):
    assert renewed_by(old, new) == renewed

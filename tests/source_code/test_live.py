"""A class from a notebook is hashed by what it computes."""

import inspect

import pytest

import cate_sweep
from cate_sweep.methods.adapters import defaults_of
from cate_sweep.source_code.live import live_hash

CELL = """
class Net:
    width: int = 8

    def __init__(self, rate=0.5):
        self.kind, self.rate = "dense", rate

    def forward(self, x):
        return [self.rate * each[1:300] + 1000 for each in x]
"""


def defined(cell):
    exec(cell, names := {"__name__": "__main__"})
    return names["Net"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("class Net:", '\n\n# A comment.\nclass Net:\n    """A docstring."""'),
        ("rate=0.5):", 'rate=0.5):\n        """A docstring."""'),
        ("self, x):", "self, x: NotImported) -> NotImported:"),
    ],
)
def test_comments_docstrings_and_type_hints_do_not_count(old, new):
    assert live_hash(defined(CELL.replace(old, new))) == live_hash(defined(CELL))


@pytest.mark.parametrize(
    ("old", "new"),
    [("8", "9"), ("0.5", "0.6"), ("dense", "deep"), ("300", "301"), ("1000", "1001"), (" + ", " - "), ("kind", "sort")],
)
def test_each_edit_of_the_code_counts(old, new):
    assert live_hash(defined(CELL.replace(old, new))) != live_hash(defined(CELL))


def test_reading_a_class_s_type_hints_does_not_change_its_hash():
    net = defined(CELL)
    before = live_hash(net)
    assert net.__annotations__ == {"width": int}
    assert live_hash(net) == before


def test_a_type_hint_may_name_what_only_a_type_checker_imports():
    assert defaults_of(defined(CELL.replace("rate=0.5", "rate: NotImported = 0.5"))) == {"rate": 0.5}
    assert "space" in inspect.signature(cate_sweep.run).parameters

"""`import cate_sweep` is lazy, yet editors and type checkers see the same names."""

import ast
import inspect
from pathlib import Path

import cate_sweep


def test_type_checkers_are_shown_each_public_name_from_its_module():
    tree = ast.parse(Path(cate_sweep.__file__).read_text())
    (static,) = (node for node in tree.body if isinstance(node, ast.If))
    shown = {alias.asname: node.module.removeprefix("cate_sweep.") for node in static.body for alias in node.names}
    assert shown == cate_sweep._MODULES
    assert Path(cate_sweep.__file__).with_name("py.typed").exists()


def test_public_functions_name_their_arguments():
    for function in filter(inspect.isfunction, (getattr(cate_sweep, name) for name in cate_sweep.__all__)):
        kinds = {parameter.kind for parameter in inspect.signature(function).parameters.values()}
        assert inspect.Parameter.VAR_KEYWORD not in kinds and function.__doc__
    assert inspect.signature(cate_sweep.run).parameters == inspect.signature(cate_sweep.dry_run).parameters

"""A user's file can import the files beside it, also after it was sent to a machine that lacks them."""

import shutil
import subprocess
import sys

import pytest
from ray import cloudpickle

from cate_sweep import InputError
from cate_sweep.hashing import digest
from cate_sweep.source_code import files_hash, load_file, syntax

FILES = {
    "main.py": """
import json
import plain, package.inner as inner, bare.deep.module
from package import *
from . import plain as again

def values():
    import late
    from bare.deep import later
    return [plain.A, again.A, inner.b(), C, bare.deep.module.D, late.E, later.F, json.dumps(7)]
""",
    "plain.py": "A = 1",
    "package/__init__.py": "from .inner import b\nC = 3",
    "package/inner.py": "import package\ndef b():\n    return package.C - 1",
    "bare/deep/module.py": "D = 4",
    "late.py": "from plain import A\nE = A + 4",
    "bare/deep/later.py": "from .module import D\nF = D + 2",
}
VALUES = [1, 1, 2, 3, 4, 5, 6, "7"]


def load(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return load_file(folder / next(iter(files)))


def test_each_kind_of_import_works_here_and_in_a_process_without_the_files(tmp_path):
    files = load(tmp_path / "study", FILES | {"json.py": "raise SystemExit", "unused.py": "raise SystemExit"})
    assert files.module.values() == VALUES
    assert {name for name, text in files.texts.items() if text} == FILES.keys()
    assert not {"plain", "package", "late"} & sys.modules.keys()

    shutil.rmtree(tmp_path / "study")
    command = [sys.executable, "-c", "import pickle, sys; print(pickle.load(sys.stdin.buffer)())"]
    done = subprocess.run(command, input=cloudpickle.dumps(files.module.values), capture_output=True)
    assert done.stdout.decode().strip() == str(VALUES), done.stderr.decode()


@pytest.mark.parametrize("name", FILES)
def test_an_edit_to_any_imported_file_counts_and_a_comment_does_not(tmp_path, name):
    before = files_hash(load(tmp_path, FILES))
    assert files_hash(load(tmp_path, FILES | {name: FILES[name] + "\n# a comment"})) == before
    assert files_hash(load(tmp_path, FILES | {name: FILES[name] + "\nG = 8"})) != before


def test_two_folders_each_keep_their_own_file_of_one_name(tmp_path):
    first, second = (load(tmp_path / str(n), {"main.py": "from util import N", "util.py": f"N = {n}"}) for n in (1, 2))
    assert (first.module.N, second.module.N) == (1, 2)


def test_a_file_may_have_the_name_of_a_library_that_it_imports(tmp_path):
    assert load(tmp_path, {"numpy.py": "import numpy\nPI = numpy.pi"}).module.PI > 3


@pytest.mark.parametrize(("text", "error"), [("\n1 / 0", "ZeroDivisionError"), ("\ndef (", "SyntaxError")])
def test_a_fault_in_an_imported_file_names_that_file_and_its_line(tmp_path, text, error):
    with pytest.raises(InputError, match=f"util.py, line 2: {error}"):
        load(tmp_path, {"main.py": "import util", "util.py": text})


SYNTAX = """
@decorated(1)
class A(B, key=0):
    size: int = 0x10
    async def f(self, a, /, b=-1.5e3, *c, d=u"é", **e):
        with g() as h, i:
            yield f"{a!r:>{b}} and {c:.2f}" "{}" f"{d=}", b"x", ..., None, 2j, x[1:2, ::3], {**e, 1: 2}
        try:
            match a:
                case [1, *rest] | {"k": None} if (n := not a): return [k async for k in a if k]
        except (E, F) as error:
            raise lambda z=1: z from error
"""


def test_the_hash_of_code_is_the_same_under_every_version_of_python():
    assert digest(syntax.canonical(syntax.statements(SYNTAX))) == "aa61c592f5e5918eaf81"

"""Each mistake gets one message that names the file, the cause and the way on."""

import pytest
import torch

from cate_sweep import InputError, dry_run
from cate_sweep.space import load_space
from tests.support import toy_space

SEARCH = "studies.s={search: tpe, budget: 4, ranges: {%s}}"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("subject=[1]", "unknown key 'subject'. Did you mean 'subjects'"),
        ("tasks.0.clases=[a]", "tasks.0: unknown key 'clases'. Did you mean 'classes'"),
        ("datasets.toy.feature=x", "unknown key 'feature'. Did you mean 'features'"),
        ("params.noise_capp=1", "'noise_capp' is no parameter of cate or cross-corpus. Did you mean 'noise_cap'"),
        ("params.compute_dtype=float32", "a key of the file itself"),
        ("studies.s.backbone=[mlp2]", "studies.s: 'backbone' is no parameter of cate"),
        ("params.mask_prob=1.5", "params: mask_prob: should be less than or equal to 1, not 1.5"),
        ("studies.s.lr=[0.1, 0]", "studies.s: lr: should be greater than 0"),
        ("params.lr=nan", "lr: should be a finite number"),
        ("params.epochs=true", "epochs: should be a number, not true"),
        ("params.epochs=[1, 2]", "epochs: should be a valid integer"),
        ("params.wavelet=har", "Did you mean 'haar'"),
        ("params.epoch_selection=validation", "set 'validation' above 0"),
        ("studies.s.lr=[]", "at least 1 item"),
        ("method=kate", "unknown method 'kate'. Did you mean 'cate'"),
        ("method=nowhere.py:Mine", "nowhere.py is not a file"),
        ("subjects=[s9]", "toy has no subject 's9'"),
        ("seeds=[0, 0]", "0 is given twice"),
        ("sessions=[2]", "session"),
        ("tasks.0.classes=[a, c]", "toy has no class 'c'"),
        ("tasks.0.source=toy", "a 'source' other than the target"),
        ("tasks.0.source=SEED", "Did you mean 'seed'"),
        ("tasks.0.target=TOY", "Did you mean 'toy'"),
        ("tasks.0.source=seed", "--data DIR.*--demo"),
        ("tasks.0.test_sessions=[1]", "takes no 'test_sessions'"),
        ("tasks=[{source: origin, target: toy}, {source: origin, target: toy, name: again}]", "are the same"),
        ("tasks.0.test_sessions=[2]", "takes no 'test_sessions'"),
        ("protocol=cross-corpora", "unknown protocol 'cross-corpora'. Did you mean 'cross-corpus'"),
        ("lr=1e-3", "A parameter is params.lr"),
        ("studies.s.seed=[0, 1]", "'seeds' is a key of the file itself"),
        ("params.lr=[0.1, 0.2]", "list them in a study"),
        ("seeds=[true]", "should be a valid integer"),
        ("name=../up", "no slash"),
        (f"studies.s={{lr: {list(range(1, 1000))}, epochs: {list(range(1, 1000))}}}", "2,994,003 trials.*500,000"),
        (SEARCH % "lr: {log: [0, 1]}", "must start above 0"),
        (SEARCH % "lr: [1, 2]", "should be a mapping"),
        (SEARCH % "dropout: {uniform: [0, 2]}", "dropout: should be less than 1"),
        (SEARCH % "epochs: {log: [1, 8]}", "whole number"),
        (SEARCH % "validation: {uniform: [0.1, 0.4]}", "changes the validation data"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=f"space.yaml: .*{message}"):
        dry_run(toy_space(tmp_path), overrides=["params.validation=0.25"] * ("search" in change) + [change])


def test_a_search_without_validation_data_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs validation data"):
        dry_run(toy_space(tmp_path), overrides=[SEARCH % "lr: {log: [0.1, 1]}"])


def test_a_method_that_the_protocol_cannot_serve_is_refused(tmp_path):
    with pytest.raises(InputError, match="cate needs a source corpus"):
        dry_run(toy_space(tmp_path, protocol="leave-one-subject-out", tasks=[{"target": "toy"}]))


@pytest.mark.skipif(torch.cuda.is_available(), reason="has a GPU")
def test_a_gpu_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(InputError, match="no GPU"):
        dry_run(toy_space(tmp_path, device="cuda"))


BOMB = "a: &a [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 10)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\nparams: {lr: 1, lr: 2}", "line 2: the key 'lr' is given twice"),
        ("name: a\ntasks:\n\t- x", "line 3.*spaces, not tabs"),
        ("name:\xa0a\ntasks: []", "no-break spaces"),
        ("name: a", "'tasks' is missing"),
        ("", "not a search space"),
        ("name: !!python/object/apply:print [1]", "could not determine a constructor"),
        ("name: !!float x", "does not fit its !! tag"),
        (BOMB, "over 1,000,000 values"),
        ("[" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_file_is_named(tmp_path, text, message):
    (path := tmp_path / "space.yaml").write_text(text)
    with pytest.raises(InputError, match=f"space.yaml.*{message}"):
        load_space(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import math", "import maths", "line 3: ModuleNotFoundError"),
        ("class MyMethod(Method)", "class MyMetod(Method)", "Did you mean 'MyMetod'"),
        ("torch.rand(*batch.x.shape[:2], 1)", "torch.rand(7, 7, 7)", "line 23: RuntimeError.*Correct the model"),
        ("math.prod(shape.sample)", "310", "line 19: RuntimeError.*shape \\(3, 4\\)"),
        ("lr: float", "seed: float", "use 'seed' for something else"),
        ("batch_size=64", "batchsize=64", "line 37: TypeError"),
    ],
)
def test_a_fault_in_a_users_method_names_its_line(tmp_path, request, old, new, message):
    example = (request.config.rootpath / "search_spaces" / "my_method.py").read_text()
    (tmp_path / "mine.py").write_text(example.replace(old, new))
    with pytest.raises(InputError, match=f"mine.py.*{message}"):
        dry_run(toy_space(tmp_path, method="mine.py:MyMethod", params={}))

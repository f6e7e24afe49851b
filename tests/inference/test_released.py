"""A sweep and exported models as version 0.1.0 wrote them, from made-up data, with that version's predictions."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cate_sweep import InputError, Results, export, predict, run, summarize
from cate_sweep.methods.linear import Linear, Logistic

RELEASED = Path(__file__).with_name("release-0.1.0")
EXPECTED = pd.read_csv(RELEASED / "predictions.csv")
OWN = "my_method.py:MyMethod"


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "study")


def assert_predicts_as_released(model, name, **options):
    found = predict(model, RELEASED / ("toy_raw.fif" if name == "nsdanet" else "toy.csv"), **options)
    np.testing.assert_allclose(found[["p_a", "p_b"]], EXPECTED[EXPECTED.model == name][["p_a", "p_b"]], atol=1e-5)


@pytest.mark.parametrize("name", EXPECTED.model.unique())
def test_a_released_model_predicts_the_same_numbers(name):
    method = str(RELEASED / OWN) if name == "my_method" else None
    assert_predicts_as_released(RELEASED / "models" / f"{name}.safetensors", name, method=method)


def test_a_released_model_refuses_an_edited_method(study):
    (study / "my_method.py").write_text((RELEASED / "my_method.py").read_text().replace("GELU", "ReLU"))
    with pytest.raises(InputError, match="another version"):
        predict(study / "models" / "my_method.safetensors", study / "toy.csv", method=str(study / OWN))


@pytest.mark.parametrize(("method", "name"), [("cate", "cate"), (OWN, "my_method")])
def test_a_released_sweep_exports_the_models_that_it_kept(study, method, name):
    own = str(study / OWN) if method == OWN else None
    model = export(study / "sweep", study / "new.safetensors", config=f"method={method}", method=own)
    assert_predicts_as_released(model, name, method=own)


@pytest.mark.parametrize(
    ("sweep", "choice"),
    [
        ("blocks", {"task": "narrow->blocks", "config": "method=linear"}),
        ("blocks", {"task": "narrow->noclip", "config": "method=linear"}),
        ("patients", {"task": "pat", "config": "epochs=2"}),
    ],
)
def test_a_released_sweep_exports_a_trial_that_would_now_be_split_otherwise(tmp_path, sweep, choice):
    folder = RELEASED / "earlier-splits"
    results = Results(folder / sweep)
    model = export(results, tmp_path / "model.safetensors", subject="s1", **choice)
    members = results.plan.members.to_pandas().query("task == @choice['task'] and config == @choice['config']")
    stored = results.predictions().merge(members.query("subject == 's1'")[["trial_id"]])
    table = folder / f"{choice['task'].removeprefix('narrow->')}.csv"
    found = predict(model, table).p_a[pd.read_csv(table).subject == "s1"]
    assert len(stored) and all(np.abs(found - p_a).min() < 2e-4 for p_a, _ in stored.probabilities)


def test_a_built_ins_model_loads_after_an_edit_unless_its_weights_mean_something_else(study, monkeypatch):
    model = export(study / "sweep", study / "new.safetensors", config="method=linear")
    monkeypatch.setattr(Logistic, "features", lambda self, x: x.reshape(len(x), -1))
    assert_predicts_as_released(model, "linear")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="another version of linear"):
        patch.setattr(Logistic, "features", lambda self, x: x.mT.flatten(1))
        predict(model, study / "toy.csv")
    monkeypatch.setattr(Linear, "revision", "2")
    with pytest.raises(InputError, match="another version of linear"):
        predict(RELEASED / "models" / "linear.safetensors", study / "toy.csv")


def test_running_a_released_sweep_again_retrains_it_once_says_why_and_keeps_it_whole(study, caplog):
    caplog.set_level(logging.INFO, "cate_sweep")
    results = run(study / "space.yaml", out=study / "sweep")
    assert "trained by another version of cate-sweep" in caplog.text
    (archived,), released = map(Results, (study / "sweep" / "archive").iterdir()), Results(RELEASED / "sweep")
    for kind in "trials", "epochs", "predictions", "embeddings":
        pd.testing.assert_frame_equal(archived.table(kind).to_pandas(), released.table(kind).to_pandas())
    pd.testing.assert_frame_equal(summarize(archived).frame, summarize(released).frame)
    assert len(results.trials()) == len(released.trials())

    caplog.clear()
    run(study / "space.yaml", out=study / "sweep")
    assert "Nothing was left to train" in caplog.text and "another version" not in caplog.text

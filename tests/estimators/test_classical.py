"""The four classical baselines, against the pipelines that MOABB builds from pyRiemann."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances, XdawnCovariances
from pyriemann.spatialfilters import CSP
from pyriemann.tangentspace import TangentSpace
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import cate_sweep
from cate_sweep.engine.pack import Options
from cate_sweep.execution.hardware import Capacity
from cate_sweep.execution.local import train_locally
from cate_sweep.execution.packing import Packer
from cate_sweep.methods.classical import steps
from tests.estimators.support import clips, space_on, stored_probabilities, sweep
from tests.support import plan_of, train

SPACES = Path(__file__).parents[2] / "search_spaces"
LITERAL = {
    "csp_lda": lambda: make_pipeline(Covariances("oas"), CSP(3), LinearDiscriminantAnalysis()),
    "tangent_space": lambda: make_pipeline(Covariances("oas"), TangentSpace(), LogisticRegression()),
    "mdm": lambda: make_pipeline(Covariances("oas"), MDM()),
    "xdawn": lambda: make_pipeline(XdawnCovariances(3, estimator="oas"), TangentSpace(), LogisticRegression()),
}
ALL = list(LITERAL)


def probabilities_of(folder, arrays, params=None):
    """Of each method's first fold."""
    trials = plan_of(space_on(folder, arrays, ALL, params)).trials.values()
    return np.array([train(trial.last).probabilities for trial in trials if trial.split.fold == 1])


@pytest.mark.parametrize("estimator", ["oas", "lwf", "scm"])
@pytest.mark.parametrize("shape", [(7, 1, 20), (7, 5, 3), (7, 2, 9), (7, 12, 200)])
def test_covariances_are_pyriemanns(shape, estimator):
    x = np.random.default_rng(0).normal(size=shape) * np.arange(1, shape[1] + 1)[:, None] + 100
    expected = Covariances(estimator).transform(x)
    np.testing.assert_allclose(steps.Covariances(estimator).transform(x), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_equals_its_pyriemann_pipeline_on_the_microvolts(tmp_path, n_classes):
    arrays = clips(n_classes)
    plan = plan_of(space_on(tmp_path, arrays, ALL, {"n_filters": 3}))
    for trial in (trial for trial in plan.trials.values() if trial.split.fold == 1):
        x, y, split, name = arrays["x"].astype(float), arrays["y"], trial.split, trial.config.method_name
        if name == "xdawn":
            x -= x.mean(axis=2, keepdims=True)
        expected = LITERAL[name]().fit(x[split.train], y[split.train]).predict_proba(x[split.test])
        np.testing.assert_allclose(train(trial.last).probabilities, expected, atol=1e-5, err_msg=name)


def test_offsets_and_a_common_factor_change_no_prediction(tmp_path):
    arrays = clips()
    offsets = np.random.default_rng(1).normal(size=(len(arrays["x"]), 5, 1)) * 300
    changed = arrays | {"x": 1e-4 * (arrays["x"] + offsets)}
    expected = probabilities_of(tmp_path / "plain", arrays)
    np.testing.assert_allclose(probabilities_of(tmp_path / "changed", changed), expected, atol=1e-3)


def test_an_average_reference_which_makes_covariances_singular_is_fine(tmp_path):
    assert np.isfinite(probabilities_of(tmp_path, clips(), {"reference": "average"})).all()


def test_noise_scores_at_chance(tmp_path):
    trials = sweep(space_on(tmp_path, clips(subjects=10, per_class=20, signal=0), ALL, {"folds": 2})).trials()
    assert trials.groupby("method").accuracy.mean().between(0.41, 0.59).all()  # 3.6 standard errors of 400 clips


def test_a_pack_fits_equal_steps_once_and_gives_what_each_gets_alone(tmp_path, monkeypatch):
    studies = {"s": {"method": ALL[:3], "n_filters": [2, 4], "C": [0.1, 1]}}
    plan = plan_of(space_on(tmp_path, clips(), ALL[0], studies=studies))
    pack = [trial.last for trial in plan.trials.values() if trial.split.fold == 1]
    alone, fitted = [train(stage_run).probabilities for stage_run in pack], []
    for step in steps.Covariances, CSP, TangentSpace:
        original = step.fit_transform
        monkeypatch.setattr(step, "fit_transform", lambda *args, f=original: fitted.append(args[0]) or f(*args))
    together = train_locally(pack, Options())
    assert len(pack) == 5 and len(fitted) == 3
    np.testing.assert_array_equal([finished.probabilities for finished in together], alone)


def test_packs_take_no_gpu_and_keep_a_splits_configs_together(tmp_path):
    plan = plan_of(space_on(tmp_path, clips(subjects=4), ALL, seeds=[0, 1]))
    packer = Packer(plan.workload, plan.costs, "cuda", Capacity(1, 8, 2**34, 2**34))
    packs = list(packer.cut(plan.stage_runs.values()))
    assert {(pack.options.device, pack.gpus) for pack in packs} == {("cpu", 0)}
    assert sorted(each.id for pack in packs for each in pack.stage_runs) == sorted(plan.stage_runs)
    assert all(len({each.seed for each in pack.stage_runs}) == 1 for pack in packs)
    assert len(packs) >= packer.slots and sum(len({each.split for each in pack.stage_runs}) for pack in packs) == 24


def test_ids_do_not_depend_on_the_precision_of_networks(tmp_path):
    path = space_on(tmp_path, clips(), "mdm", {"scaling": "zscore"})
    assert plan_of(path, dtype="bfloat16").trials.keys() == plan_of(path, dtype="float32").trials.keys()


def test_calibration_is_refused(tmp_path):
    path = space_on(tmp_path, clips(subjects=3), "mdm", protocol="leave-one-subject-out")
    with pytest.raises(cate_sweep.InputError, match="mdm is fitted in one step, so it cannot be fine-tuned"):
        plan_of(path, "params={calibration_clips: 2}")


@pytest.mark.parametrize("keep_models", [False, True])
def test_each_exports_and_predicts_its_stored_probabilities(tmp_path, keep_models):
    arrays = clips()
    path = space_on(tmp_path, arrays, ALL, keep_models=keep_models)
    results = sweep(path)
    for trial in (trial for trial in plan_of(path).trials.values() if trial.split.fold == 1):
        model = cate_sweep.export(results, tmp_path / f"{trial.id}.safetensors", trial=trial.id)
        predicted = cate_sweep.predict(model, arrays["x"][trial.split.test])
        np.testing.assert_allclose(predicted[["p_0", "p_1"]], stored_probabilities(results, trial.id), atol=1e-5)


def test_a_search_chooses_on_validation_data(tmp_path):
    study = {"search": "random", "budget": 4, "ranges": {"C": {"log": [1e-3, 10]}}}
    path = space_on(tmp_path, clips(), "tangent_space", {"validation": 0.3}, studies={"tuned": study})
    trials = sweep(path).trials()
    assert len(trials) == 12 and trials.validation_score.notna().all()


def test_planning_imports_no_scikit_learn(tmp_path):
    path = space_on(tmp_path, clips(), "mdm")
    code = f"import sys, cate_sweep; cate_sweep.dry_run({str(path)!r}); print('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_xdawn_reaches_the_reference_auroc_on_a_real_p300(tmp_path, real_eeg):
    space = {"name": "p300", "protocol": "cross-session", "method": "xdawn", "params": {"highpass": 1, "lowpass": 30}}
    dataset = {"recordings": real_eeg / "p300/recordings.csv", "events": ["nontarget", "target"], "clip": [-0.1, 0.8]}
    space |= {
        "datasets": {"p300": dataset},
        "tasks": [{"target": "p300", "train_sessions": [1, 2], "test_sessions": 3}],
    }
    (auroc,) = cate_sweep.run(space, out=tmp_path, executor="local").trials().auroc
    assert auroc == pytest.approx(0.765, abs=0.03)


@pytest.mark.slow
@pytest.mark.skipif("KALUNGA" not in os.environ, reason="set KALUNGA to a clone of the dataset's repository")
def test_moabbs_table_is_reproduced(tmp_path):
    folder = {"datasets.kalunga.folder": str(Path(os.environ["KALUNGA"]).resolve())}
    trials = cate_sweep.run(SPACES / "kalunga.yaml", out=tmp_path, overrides=folder, executor="local").trials()
    assert trials.subject.nunique() == 12
    published = {"tangent_space": 0.7086, "mdm": 0.7089}
    assert trials.groupby("method").accuracy.mean().to_dict() == pytest.approx(published, abs=0.02)

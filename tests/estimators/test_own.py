"""A user's scikit-learn estimator as a method."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import cate_sweep
from cate_sweep.estimators import saving
from cate_sweep.estimators.probabilities import predicted_probabilities
from tests.estimators.support import clips, space_on, stored_probabilities, sweep
from tests.support import plan_of, train

MINE = """
import numpy as np
from mne.decoding import CSP, Vectorizer
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC


def tangent_svm(C=1.0, gamma="scale", tsupdate=False):
    return make_pipeline(Covariances("oas"), TangentSpace(tsupdate=tsupdate), SVC(C=C, gamma=gamma))


def log_variance():
    features = FunctionTransformer(lambda x: np.log(x.var(axis=2)))
    return make_pipeline(features, StandardScaler(copy=False), GridSearchCV(SVC(), {"C": [1, 10]}, cv=2))


csp = make_pipeline(CSP(2), LinearDiscriminantAnalysis())
mlp = make_pipeline(Vectorizer(), MLPClassifier((4,), max_iter=3))
forest = RandomForestClassifier(5)
not_one = 3


class Nearest(ClassifierMixin, BaseEstimator):
    def __init__(self, power=2, fails=False):
        self.power, self.fails = power, fails

    def fit(self, x, y):
        if self.fails:
            raise ValueError("this fit cannot work")
        self.means_ = np.array([x[y == label].mean(axis=0) for label in np.unique(y)])
        return self

    def predict(self, x):
        return (abs(x[:, None] - self.means_) ** self.power).sum(axis=(2, 3)).argmin(axis=1)


class Guess(Nearest):
    def fit(self, x, y):
        return super().fit(x, np.random.permutation(y))
"""

BATCH = """
import numpy as np
import torch
from torch import nn

class Dice:
    def fit(self, x, y):
        self.weights = torch.randn(x.shape[2], 3).numpy()
        return self

    def predict(self, x):
        return (x[:, 0] @ self.weights).argmax(1)

class Voter:
    def fit(self, x, y):
        return self

    def predict(self, x):
        power = x[:, 0].var(1)
        return (power > np.median(power)).astype(int)

def Net(n_chans, n_times, n_outputs, running=True, zero_head=False):
    norm, head = nn.BatchNorm1d(n_chans, track_running_stats=running), nn.Linear(n_chans * n_times, n_outputs)
    if zero_head:
        nn.init.zeros_(head.weight)
    return nn.Sequential(norm, nn.Flatten(), nn.Dropout(), head)
"""


@pytest.fixture
def space(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    return lambda method, params=None, **keys: space_on(tmp_path, clips(3), method, params, **keys)


def first_folds(path):
    return [trial for trial in plan_of(path).trials.values() if trial.split.fold == 1]


@pytest.mark.parametrize(
    ("name", "params", "by_hand"),
    [
        ("mine.py:tangent_svm", {"C": 5}, "tangent_svm(C=5)"),
        ("mine.py:log_variance", {}, "log_variance()"),
        ("mine.py:csp", {"csp__n_components": 3}, "csp.set_params(csp__n_components=3)"),
        ("mine.py:Nearest", {"power": 1}, "Nearest(power=1)"),
        ("sklearn.svm:SVC", {"C": 0.5}, "make_pipeline(Vectorizer(), SVC(C=0.5))"),
        ("sklearn.svm:SVC", {"signal": "features"}, "make_pipeline(Vectorizer(), SVC())"),
    ],
)
def test_it_predicts_what_it_does_when_fitted_by_hand(space, name, params, by_hand):
    (trial,) = first_folds(space(name, params))
    exec(MINE, names := {})
    x, _, test = (part.astype(float) for part in trial.split.samples())
    expected = eval(by_hand, names).fit(x, trial.split.labels(trial.split.train)).predict(test)
    np.testing.assert_array_equal(train(trial.last).probabilities.argmax(1), expected)


def test_decision_values_keep_their_auroc_and_a_threshold_its_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    x = rng.normal(size=(400, 3)) + y[:, None]
    svm = LinearSVC().fit(x, y)
    stored = predicted_probabilities(svm, 100 * x, 2).astype(np.float32)
    assert roc_auc_score(y, stored[:, 1]) == pytest.approx(roc_auc_score(y, svm.decision_function(100 * x)), abs=1e-4)
    for threshold in 0.2, 0.8:
        model = FixedThresholdClassifier(LogisticRegression(), threshold=threshold).fit(x, y)
        stored = predicted_probabilities(model, x, 2).astype(np.float32)
        np.testing.assert_array_equal(stored.argmax(1), model.predict(x))
        assert roc_auc_score(y, stored[:, 1]) == pytest.approx(roc_auc_score(y, model.predict_proba(x)[:, 1]), abs=1e-3)


def test_a_class_that_training_lacks_gets_no_probability():
    x, y = np.arange(8.0)[:, None], np.repeat([0, 2], 4)
    probabilities = predicted_probabilities(SVC().fit(x, y), x, 3)
    assert (probabilities.argmax(1) == y).all() and not probabilities[:, 1].any()


@pytest.mark.parametrize("name", ["forest", "Guess"])
def test_the_seed_decides_what_is_random(space, name):
    first, second = (trial.last for trial in first_folds(space(f"mine.py:{name}", seeds=[0, 1])))
    np.testing.assert_array_equal(train(first).probabilities, train(first).probabilities)
    assert (train(first).probabilities != train(second).probabilities).any()


def test_ids_follow_the_name_the_parameters_and_the_code(space, tmp_path):
    def id_of(name, **params):
        return first_folds(space(name, params))[0].last.id

    ids = [id_of("mine.py:csp"), id_of("mine.py:mlp"), id_of("mine.py:csp", csp__n_components=3)]
    ids += [id_of("sklearn.svm:SVC"), id_of("sklearn.svm:NuSVC"), id_of("sklearn.svm:SVC", C=2)]
    (tmp_path / "mine.py").write_text(MINE + "# a comment")
    assert id_of("mine.py:csp") == ids[0]
    (tmp_path / "mine.py").write_text(MINE.replace("CSP(2)", "CSP(2, reg=0.1)"))
    assert len({*ids, id_of("mine.py:csp")}) == 7


def test_a_fit_that_raises_costs_only_its_own_trial(space, tmp_path):
    with pytest.raises(cate_sweep.Incomplete, match=r"3 trials could not run.*this fit cannot work") as raised:
        sweep(space("mine.py:Nearest", studies={"s": {"fails": [False, True]}}))
    assert raised.value.results.trials().fails.tolist() == [False] * 3
    assert 'mine.py", line' in (tmp_path / "out" / "failures.log").read_text()


def test_a_parameter_may_take_numbers_and_words(space):
    results = sweep(space("mine.py:tangent_svm", studies={"s": {"gamma": ["scale", 0.1], "C": [1, 0.5]}}))
    assert set(results.trials().gamma) == {"scale", "0.1"} and "gamma=0.1" in cate_sweep.summarize(results).render(
        "markdown"
    )


def test_the_report_tells_an_estimators_shuffle_from_the_protocols(space):
    results = sweep(space(["sklearn.linear_model:SGDClassifier", "sklearn.svm:SVC"]))
    page = cate_sweep.write_report(results).read_text()
    assert "a block of time" in page and "dealt to the folds at random" not in page


@pytest.mark.parametrize(
    ("method", "params", "adapts"),
    [
        ("mine.py:tangent_svm", {}, False),
        ("mine.py:tangent_svm", {"tsupdate": True}, True),
        ("sklearn.dummy:DummyClassifier", {"strategy": "stratified"}, False),  # random, but from its seed
        ("batch.py:Voter", {}, True),
        ("batch.py:Net", {}, False),
        ("batch.py:Net", {"running": False}, True),
        ("batch.py:Net", {"zero_head": True}, False),
        ("batch.py:Net", {"running": False, "zero_head": True}, True),
    ],
)
def test_adapting_to_the_test_set_shows_in_the_rows_and_warns_once(space, tmp_path, caplog, method, params, adapts):
    (tmp_path / "batch.py").write_text(BATCH)
    rows = sweep(space(method, params | ({"epochs": 1} if "Net" in method else {})), pack=1).trials()
    assert set(rows.target_access) == {"labelled-train+unlabelled-test" if adapts else "labelled-train"}
    assert caplog.text.count("other test samples") == adapts


def test_a_classifier_that_changes_its_input_in_place_predicts_as_it_does_by_hand():
    x = 5 + np.random.default_rng(0).normal(size=(40, 2))
    y = (x[:, 0] > 5).astype(int)
    model = make_pipeline(StandardScaler(copy=False), LogisticRegression()).fit(x.copy(), y)
    np.testing.assert_allclose(predicted_probabilities(model, x.copy(), 2), model.predict_proba(x.copy()))


def test_scores_of_three_pairs_are_not_taken_for_those_of_three_classes(space):
    by_pair, by_class = (
        first_folds(space("sklearn.svm:SVC", {"decision_function_shape": shape}))[0] for shape in ("ovo", "ovr")
    )
    np.testing.assert_array_equal(train(by_pair.last).probabilities, train(by_class.last).probabilities)


def test_an_estimator_that_draws_from_pytorch_follows_the_seed(space, tmp_path):
    (tmp_path / "batch.py").write_text(BATCH)
    path = space("batch.py:Dice", seeds=[0, 1])
    runs = [sweep(path, out=tmp_path / str(pack), pack=pack).trials() for pack in (1, 3)]
    assert runs[0].accuracy.tolist() == runs[1].accuracy.tolist()
    assert runs[0].groupby("seed").auroc.mean().nunique() == 2


@pytest.mark.parametrize("executor", ["local", pytest.param("ray", marks=pytest.mark.slow)])
def test_each_warning_shows_once_in_a_run(tmp_path, caplog, executor):
    in_volts = (arrays := clips()) | {"x": arrays["x"] * 1e-6}
    studies = {"both": {"max_iter": [1, 2], "lowpass": [20, 30]}}
    path = space_on(tmp_path, in_volts, "sklearn.linear_model:LogisticRegression", studies=studies)
    for out in "first", "second":
        caplog.clear()
        sweep(path, out=tmp_path / out, executor=executor, pack=1)
        assert [caplog.text.count(words) for words in ("ConvergenceWarning", "not that of scalp EEG")] == [1, 1]


def test_an_estimator_that_was_fitted_before_starts_afresh(space):
    from sklearn.ensemble import RandomForestClassifier

    noise = clips(signal=0, per_class=30)
    forest = RandomForestClassifier(20, warm_start=True, random_state=0).fit(noise["x"].reshape(60, -1), noise["y"])
    document = {"name": "warm", "protocol": "within-session", "method": forest, "tasks": [{"target": "toy"}]}
    results = cate_sweep.run(document, datasets={"toy": noise}, out=space("mdm").parent / "out", executor="local")
    assert results.trials().accuracy.mean() < 0.7


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("mine.py:not_one", {}, "scikit-learn"),
        ("sklearn.preprocessing:StandardScaler", {}, "no classifier"),
        ("sklearn.linear_model:Ridge", {}, "no classifier"),
        ("mine.py:tangent_svm", {"gama": 1}, "Did you mean 'gamma'"),
    ],
)
def test_a_mistake_is_refused_before_training(space, name, params, message):
    with pytest.raises(cate_sweep.InputError, match=message):
        cate_sweep.dry_run(space(name, params))


@pytest.mark.parametrize("name", ["tangent_svm", "log_variance", "csp", "mlp", "Nearest"])
def test_it_is_exported_without_code(space, tmp_path, name):
    path = space(f"mine.py:{name}")
    results, (trial,) = sweep(path), first_folds(path)
    model = cate_sweep.export(results, tmp_path / "model.safetensors", fold=1)
    with safe_open(model, "numpy") as file:
        assert json.loads(file.get_tensor("model/state").tobytes())["attributes"]
    x = clips(3)["x"][trial.split.test]
    with pytest.raises(cate_sweep.InputError, match="--method"):
        cate_sweep.predict(model, x)
    predicted = cate_sweep.predict(model, x, method=f"{tmp_path}/mine.py:{name}")
    np.testing.assert_allclose(predicted.filter(like="p_"), stored_probabilities(results, trial.id), atol=1e-5)


def test_export_says_what_cannot_be_saved(space, tmp_path):
    with pytest.raises(cate_sweep.InputError, match=r"cannot be exported.*DecisionTreeClassifier.tree_ \(a Tree\)"):
        cate_sweep.export(sweep(space("mine.py:forest")), tmp_path / "model.safetensors", fold=1)
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize(("module", "name"), [("subprocess", "Popen"), ("sklearn.base", "clone"), ("this", "s")])
def test_a_file_cannot_name_anything_but_an_estimator(module, name):
    foreign = {"estimator": name, "module": module, "attributes": {}, "lost": {}}
    state = {"estimator": "SVC", "module": None, "attributes": {"planted_": foreign}, "lost": {}}
    svm, lost = saving.load({"state": np.frombuffer(json.dumps(state).encode(), np.uint8)}, SVC())
    assert not hasattr(svm, "planted_") and lost == [f"SVC.planted_ (a {name})"]


@pytest.mark.slow
def test_rays_workers_give_what_this_process_does(space, tmp_path):
    path = space(["mine.py:log_variance", "mine.py:Guess", "mine.py:csp", "sklearn.svm:SVC", "mdm"])
    here, there = (sweep(path, executor=each, out=tmp_path / each).trials() for each in ("local", "ray"))
    assert here.set_index("trial_id").auroc.to_dict() == there.set_index("trial_id").auroc.to_dict()

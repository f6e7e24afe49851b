"""What every registered method owes, under every protocol that it serves."""

import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from cate_sweep.data.corpus import Corpus
from cate_sweep.engine.pack import Options
from cate_sweep.errors import Mismatch
from cate_sweep.execution.local import train_locally
from cate_sweep.methods import BUILT_IN, find_method
from cate_sweep.methods.classical import Classical
from cate_sweep.planning.chain import StageChain, context_of
from cate_sweep.planning.config import Config
from cate_sweep.protocols import PROTOCOLS
from cate_sweep.protocols.request import Request
from cate_sweep.space import Task

CORPORA, SUBJECTS, SESSIONS = "cross-corpus", "leave-one-subject-out", "cross-session"
TASKS = {
    CORPORA: Task(source="origin", target="toy"),
    SUBJECTS: Task(target="toy"),
    SESSIONS: Task(target="toy", train_sessions=[1], test_sessions=[2]),
}
# A method that is not named here must serve all three.
SERVES = (
    dict.fromkeys(["cate", "jcfa", "simclr", "contrastive_mixup"], (CORPORA,))
    | dict.fromkeys(["mmd", "coral", "group_dro"], (SUBJECTS,))
    | {"dann": (CORPORA, SUBJECTS)}
)
ADAPT_TO_TEST = "nsdanet", "e2stn"
SERVED = [(name, protocol) for name in BUILT_IN for protocol in SERVES.get(name, TASKS)]
CASES = [(*pair, None) for pair in SERVED] + [("erm", SUBJECTS, "resnet18"), ("erm", SUBJECTS, "dbn")]
SMALL = {"d_model": 8, "d_hidden": 8, "d_electrode": 4, "width_factor": 1 / 16, "heads": 2, "depth": 1, "dropout": 0.1}
SMALL |= {"kernel_scale": 0.2, "pool_size": 8, "pool_stride": 8, "batch_size": 16, "pretrain_epochs": 1, "lr": 0.01}
SMALL |= {"image_size": 16}

NETWORKS = [name for name in BUILT_IN if not issubclass(find_method(name), Classical)]
NETWORK_CASES = [case for case in CASES if case[0] in NETWORKS]

every_case = pytest.mark.parametrize(("name", "protocol", "backbone"), CASES)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = ["cuda"] if torch.cuda.is_available() else []
every_device = pytest.mark.parametrize("device", ["cpu", *GPU])


@cache
def corpus(name, signal):
    """Two classes take turns, clip by clip. One has higher features, or a rhythm."""
    subject, session, clip, window = np.indices((4, 2, 6, 6)).reshape(4, -1)
    x = np.random.default_rng(len(name)).normal(size=(len(clip), 3, 4 if signal == "features" else 32))
    x[clip % 2 == 1] += 2 if signal == "features" else 3 * np.sin(np.arange(32))
    bands = ("theta", "alpha", "beta", "gamma") if signal == "features" else ()
    columns = subject.astype(str), session + 1, clip, window, np.array(["a", "b"])[clip % 2]
    return Corpus(name, x.astype(np.float32), *columns, ("C3", "CZ", "C4"), bands, rate=None if bands else 32.0)


def method_of(name, backbone, epochs):
    kind = find_method(name)
    values = SMALL | {"backbone": backbone or "mlp2", "epochs": epochs}
    if name == "dgcnn":
        values["d_electrode"] = 8  # with 4, and no normalisation, it needs more steps than the tests take
    return kind(**{key: value for key, value in values.items() if key in kind.model_fields})


def last_stage_run(method, protocol, subject="0", target=None):
    def load(name, sessions):
        return target if target and name == "toy" else corpus(name, method.signal)

    config = Config(type(method).__name__, method, PROTOCOLS[protocol]())
    request = Request(TASKS[protocol], [subject], [1] if protocol == CORPORA else None, load)
    (split,) = config.protocol.splits(request)
    return StageChain(config, context_of(split)).trial(request.task, split, 0, "float64", {}).last


def train(*stage_runs, device="cpu", compute_dtype="float64", **options):
    """As one pack, after their earlier stages as another."""
    return train_locally(stage_runs, Options(device, compute_dtype, recorded=device == "cuda", **options))


def retuned(method, protocol):
    """With another value of each number that may differ within a pack."""

    def networks(method):
        return [stage_run.stage.network for stage_run in last_stage_run(method, protocol).chain]

    usual = networks(method)
    for name, value in method.model_dump().items():
        if isinstance(value, float) and networks(changed := method.model_copy(update={name: 0.7 * value})) == usual:
            method = changed
    return method


def assert_same(found, expected):
    for key, weight in expected.weights.items():
        np.testing.assert_allclose(found.weights[key], weight, rtol=1e-7, atol=1e-8, err_msg=key)
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-6)  # stored as float32


@every_case
def test_learns_a_planted_signal(name, protocol, backbone):
    (finished,) = train(last_stage_run(method_of(name, backbone, epochs=12), protocol))
    assert finished.columns["accuracy"] > 0.9


@every_case
@pytest.mark.parametrize("device", [pytest.param("cpu", marks=pytest.mark.slow), *GPU])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("size", [1, 2], ids=["alone", "stacked"])
def test_learns_a_planted_signal_as_a_sweep_runs_it(name, protocol, backbone, device, dtype, size):
    method = method_of(name, backbone, epochs=12)
    pack = [last_stage_run(method, protocol, subject) for subject in "01"[:size]]
    for finished in train(*pack, device=device, compute_dtype=dtype, stacked=True):
        assert finished.columns["accuracy"] > 0.9


@needs_gpu
@every_case
def test_is_the_same_on_a_gpu(name, protocol, backbone):
    stage_run = last_stage_run(method_of(name, backbone, epochs=3), protocol)
    (found,), (expected,) = train(stage_run, device="cuda", draws_on_cpu=True), train(stage_run)
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-5)


@pytest.mark.parametrize(("name", "protocol", "backbone"), {case[::2]: case for case in NETWORK_CASES}.values())
def test_is_the_same_recorded(name, protocol, backbone, cuda_graphs):
    method = method_of(name, backbone, epochs=1 if protocol == SUBJECTS else 4)
    method = method.model_copy(update={"pretrain_epochs": 4})  # a step is recorded when it comes for the third time
    pack = [last_stage_run(method, protocol, subject) for subject in "01"]
    recorded = train_locally(pack, Options("cpu", "float64", stacked=True, recorded=True))
    assert cuda_graphs and all(graph.replays for graph in cuda_graphs)
    for pair in zip(recorded, train(*pack, stacked=True), strict=True):
        assert_same(*pair)


@every_device
@every_case
def test_is_the_same_alone_and_in_a_stack(name, protocol, backbone, device):
    method = method_of(name, backbone, epochs=1)
    pack = last_stage_run(method, protocol), last_stage_run(retuned(method, protocol), protocol, subject="1")
    for stage_run, stacked in zip(pack, train(*pack, device=device, stacked=True), strict=True):
        assert_same(stacked, *train(stage_run, device=device))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
@pytest.mark.parametrize(("name", "protocol", "backbone"), NETWORK_CASES)
def test_is_the_same_compiled(name, protocol, backbone):
    stage_run = last_stage_run(method_of(name, backbone, epochs=1), protocol)
    (compiled,) = train(stage_run, compiled=True)
    assert compiled.columns["compiled"]
    assert_same(compiled, *train(stage_run))


@every_device
@every_case
def test_test_labels_change_only_the_scores(name, protocol, backbone, device):
    method = method_of(name, backbone, epochs=3)
    honest = last_stage_run(method, protocol)
    toy, rows = honest.split.view.corpus, honest.split.test
    label = toy.label.copy()
    label[rows] = label[rows][::-1]  # of all shuffles, the one that changes every label
    shuffled = last_stage_run(method, protocol, target=replace(toy, label=label))

    (first,), (second,) = train(honest, device=device), train(shuffled, device=device)
    np.testing.assert_equal(second.weights, first.weights)
    np.testing.assert_equal(second.history, first.history)
    np.testing.assert_array_equal(second.probabilities, first.probabilities)
    assert second.columns["accuracy"] == pytest.approx(1 - first.columns["accuracy"])


@pytest.mark.parametrize(("name", "protocol", "backbone"), [case for case in CASES if case[0] not in ADAPT_TO_TEST])
def test_test_features_do_not_reach_the_weights(name, protocol, backbone):
    method = method_of(name, backbone, epochs=2)
    honest = last_stage_run(method, protocol)
    toy = honest.split.view.corpus
    x = toy.x.copy()
    x[honest.split.test] *= -3
    (first,), (second,) = train(honest), train(last_stage_run(method, protocol, target=replace(toy, x=x)))
    np.testing.assert_equal(second.weights, first.weights)


@pytest.mark.parametrize(("name", "protocol"), sorted({(n, p) for n in BUILT_IN for p in TASKS} - set(SERVED)))
def test_is_refused_as_a_mismatch_for_which_the_plan_finds_a_way_on(name, protocol):
    need = "the task's 'source'" if CORPORA in SERVES[name] else "several subjects"
    with pytest.raises(Mismatch, match=f"needs.* {need}"):
        last_stage_run(method_of(name, None, epochs=1), protocol)

"""EEGNet, the shallow ConvNet and EEG Conformer in a sweep, alone and as backbones."""

from typing import get_args

import mne
import numpy as np
import pytest
import yaml

from cate_sweep import InputError, export, predict, run
from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.probe import probe
from cate_sweep.engine.training import Trainer
from cate_sweep.execution.hardware import Capacity
from cate_sweep.execution.packing import Packer
from cate_sweep.methods import find_method
from cate_sweep.methods.backbones import RawBackbone
from cate_sweep.methods.method import Context
from cate_sweep.planning.plan import Plan
from cate_sweep.space import Space
from tests.support import plan_of, train

NETWORKS = get_args(RawBackbone)
OBJECTIVES = ["erm", "dann", "rsc", "mixup", "mmd", "coral", "group_dro"]
CROSS_SESSION = {"protocol": "cross-session", "tasks": [{"target": "own", "train_sessions": [1], "test_sessions": [2]}]}

every_network = pytest.mark.parametrize("name", NETWORKS)


def stage_of(name, **params):
    return find_method(name)(**params).stages(Context(has_source=False, has_domains=True))[-1]


def write_space(folder, seconds=16, window=2, **keys):
    """Simulated: two sessions at 64 Hz, in which class b has a rhythm and each channel has an offset."""
    rng, rows = np.random.default_rng(0), ["file,subject,session,label"]
    for session, label in (1, "a"), (1, "b"), (2, "a"), (2, "b"):
        rhythm = (label == "b") * np.sin(np.arange(64 * seconds))
        x = rng.normal(size=(3, len(rhythm))) + 5 * rng.normal(size=(3, 1)) + rhythm
        raw = mne.io.RawArray(1e-5 * x, mne.create_info(["C3", "Cz", "C4"], 64, "eeg"), verbose="error")
        raw.save(folder / f"{session}{label}_raw.fif", verbose="error")
        rows.append(f"{session}{label}_raw.fif,s1,{session},{label}")
    (folder / "files.csv").write_text("\n".join(rows))
    space = {"name": "raw", "datasets": {"own": {"recordings": "files.csv", "window": window}}} | CROSS_SESSION | keys
    (folder / "space.yaml").write_text(yaml.safe_dump(space))
    return folder / "space.yaml"


@pytest.mark.parametrize(("name", "params"), [*((name, {}) for name in NETWORKS), ("rsc", {"backbone": "eegnet"})])
def test_an_exported_model_gives_its_stored_predictions(tmp_path, name, params):
    space = write_space(tmp_path, method=name, params={"epochs": 2} | params)
    results = run(space, out=tmp_path / "sweep", executor="local")
    found = predict(export(results, tmp_path / "model.safetensors"), tmp_path / "2b_raw.fif")
    stored = np.stack(results.predictions().query("label == 'b'").probabilities)
    np.testing.assert_allclose(found[["p_a", "p_b"]], stored, atol=1e-5)


def test_a_short_window_is_refused_before_training(tmp_path):
    space = write_space(tmp_path, window=1, method=["eegnet", "shallow_convnet"])
    with pytest.raises(InputError, match="64 samples is too short: shallow_convnet needs at least 99 with kernel_size"):
        run(space, out=tmp_path / "sweep", executor="local")
    assert not (tmp_path / "sweep").exists()


def test_a_conformer_that_cannot_be_built_is_refused():
    with pytest.raises(InputError, match=r"d_model must be a multiple of heads \(10\), not 32"):
        find_method("eeg_conformer").parse({"d_model": 32}, "params")
    with pytest.raises(InputError, match=r"994 tokens.*Raise pool_stride"):
        stage_of("eeg_conformer").build(Shape((3, 15_000), 2), seed=0)


@every_network
def test_it_needs_no_plain_step(name):
    assert probe(stage_of(name), Shape((3, 200), 2), predicts=True).plain_because is None


@every_network
def test_as_a_backbone_it_is_the_methods_network(name):
    stages = stage_of(name), stage_of("erm", backbone=name)
    own, backbone = (stage.build(Shape((3, 200), 2), seed=0) for stage in stages)
    assert stages[0].knobs == stages[1].knobs
    np.testing.assert_equal(*({key: each.numpy() for key, each in m.state_dict().items()} for m in (own, backbone)))


def test_the_backbone_decides_what_an_objective_reads_and_whether_it_has_dropout():
    assert [find_method("dann")(backbone=name).signal for name in ("mlp2", *NETWORKS)] == ["features", *["raw"] * 3]
    assert stage_of("dann", dropout=0.1) == stage_of("dann")
    assert stage_of("dann", backbone="eegnet", dropout=0).knobs == {"adversary_weight": 1, "dropout": 0}


def subjects(rng, n_subjects, clips=16):
    """Simulated: class 1 has a rhythm of any phase on the first channel, and subjects differ in gain."""
    y = np.arange(n_subjects * clips) % 2
    x = rng.normal(size=(len(y), 2, 100))
    x[:, 0] += 2 * y[:, None] * np.sin(np.arange(100) + rng.uniform(0, 2 * np.pi, (len(y), 1)))
    return x * rng.lognormal(0, 0.1, n_subjects).repeat(clips)[:, None, None], y


def outcomes(stages, **options):
    rng = np.random.default_rng(0)
    (x, y), (test, labels) = subjects(rng, 3), subjects(rng, 2)
    data = Data(Shape((2, 100), 2, n_domains=3), x, y, (16,) * 3, test=test)
    trainer = Trainer([Member(stage, data) for stage in stages], 0, Options(**options))
    list(trainer.run())
    return trainer.outcomes(), labels


# Each objective and each backbone once. The other pairs are slow.
PAIRS = [
    pytest.param(objective, name, marks=[] if name == quick else pytest.mark.slow)
    for objective, quick in zip(OBJECTIVES, ["eeg_conformer", *NETWORKS[:2] * 3], strict=True)
    for name in NETWORKS
]


@pytest.mark.parametrize(("objective", "name"), PAIRS)
def test_an_objective_trains_the_same_on_it_alone_and_in_a_stack(objective, name):
    small = {"backbone": name, "width_factor": 0.25, "epochs": 1, "batch_size": 8, "lr": 1e-3}
    stages = [stage_of(objective, **small, dropout=dropout) for dropout in (0.1, 0.4)]
    (alone, _), (stacked, _) = (outcomes(stages, compute_dtype="float64", stacked=each) for each in (False, True))
    assert stacked[0].stack_size == 2
    assert alone[0].history["loss"] != alone[1].history["loss"]
    for first, second in zip(alone, stacked, strict=True):
        np.testing.assert_allclose(first.probabilities, second.probabilities, atol=1e-8)


@pytest.mark.slow
@every_network
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_an_objective_learns_a_planted_rhythm_on_it(objective, name):
    epochs = 150 if name == "eegnet" else 60  # of two steps. EEGNet's running statistics take 300 steps to settle
    (outcome,), labels = outcomes([stage_of(objective, backbone=name, epochs=epochs, batch_size=8, lr=1e-3)])
    assert np.mean(outcome.probabilities.argmax(1) == labels) > 0.9


@pytest.mark.slow
def test_eegnet_beats_an_auroc_of_71_on_a_new_session_of_real_p300(real_eeg):
    dataset = {"recordings": real_eeg / "p300/recordings.csv", "events": ["nontarget", "target"], "clip": [-0.1, 0.8]}
    space = Space(
        name="p300",
        protocol="cross-session",
        method="eegnet",
        datasets={"own": dataset},
        tasks=[{"target": "own", "train_sessions": [1, 2], "test_sessions": [3]}],
        params={"highpass": 1, "lowpass": 30, "class_weight": "balanced"},
    )
    (trial,) = Plan(space, "float32").trials.values()
    assert train(trial.last).columns["auroc"] > 0.71


def options_of(space):
    plan = plan_of(space)
    packer = Packer(plan.workload, plan.costs, "cpu", Capacity(1, 1, 2**34, 2**34))
    return next(packer.cut(plan.stage_runs.values())).options


@pytest.mark.parametrize(("name", "compiled"), [("eegnet", False), ("shallow_convnet", False), ("eeg_conformer", True)])
def test_a_long_sweep_is_compiled_only_where_ffts_are_a_small_part_of_the_step(tmp_path, name, compiled):
    space = write_space(tmp_path, seconds=512, window=15, method=name, params={"epochs": 100_000})
    assert options_of(space).compiled == compiled


@pytest.mark.parametrize(("window", "stacked"), [(2, True), (15, False)])
def test_eegnet_is_stacked_only_on_windows_so_short_that_python_takes_the_time(tmp_path, window, stacked):
    space = write_space(tmp_path, seconds=32, window=window, method="eegnet", seeds=list(range(8)))
    assert options_of(space).stacked == stacked

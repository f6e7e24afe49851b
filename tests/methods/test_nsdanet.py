"""NSDANet in the engine and in a sweep."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cate_sweep.data.simulator import demo_root
from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.probe import probe
from cate_sweep.engine.training import Trainer
from cate_sweep.errors import InputError
from cate_sweep.methods.method import Context
from cate_sweep.methods.nsdanet import Nsdanet
from cate_sweep.planning.plan import Plan
from cate_sweep.space import Space, load_space
from cate_sweep.space.names import label
from tests.support import train

SPACE = Path(__file__).parents[2] / "search_spaces" / "nsdanet.yaml"
SMALL = {"d_model": 16, "heads": 2, "depth": 1, "kernel_scale": 0.5, "lr": 1e-3, "nwd_ramp": 10}
EXACT = Options(compute_dtype="float64")


def stage_of(**params):
    return Nsdanet(**params).stages(Context(has_source=False, has_domains=False))[0]


def session(rng, gains, n):
    """Simulated: each class halves a 10 Hz rhythm on its own channel."""
    y = rng.permutation(n) % 2
    amplitude = np.where(y[:, None] == np.arange(2), 0.5, 1.0) * rng.lognormal(0, 0.15, (n, 2))
    rhythm = np.sin(2 * np.pi * (10 * np.arange(125) / 125 + rng.random((n, 2, 1))))
    x = amplitude[..., None] * rhythm + 0.5 * rng.normal(size=(n, 2, 125))
    return (x * np.array(gains)[:, None]).astype(np.float32), y


def shifted(seed=0, n=20):
    """Two sessions between which the electrodes' gains changed, and the second one's labels."""
    rng = np.random.default_rng(seed)
    (x, y), (test, labels) = session(rng, [1, 1], n), session(rng, [1.4, 0.7], n)
    return Data(Shape((2, 125), 2), x, y, (n,), other=test, test=test), labels


def brief(data=None, **params):
    return Member(stage_of(**SMALL | {"epochs": 2, "batch_size": 8} | params), data or shifted()[0])


def outcomes(members, options=EXACT, seed=0):
    trainer = Trainer(members, seed, options)
    list(trainer.run())
    return trainer.outcomes()


def assert_alike(first, second):
    np.testing.assert_allclose(first.history["loss"], second.history["loss"], rtol=1e-9)
    np.testing.assert_allclose(first.probabilities, second.probabilities, rtol=1e-7)


def test_a_stack_trains_each_model_as_it_would_alone_even_beside_a_nan():
    data, _ = shifted()
    broken = brief(replace(data, x=data.x * np.nan))
    members = [brief(), brief(dropout=0.1), brief(nwd_weight=3), brief(nwd_ramp=1), brief(shifted(1)[0])]
    diverged, *together = outcomes([broken, *members], replace(EXACT, stacked=True))
    assert np.isnan(diverged.history["loss"]).all()
    assert len({outcome.history["loss"][-1] for outcome in together}) == len(members)
    for member, outcome in zip(members, together, strict=True):
        assert_alike(outcome, *outcomes([member]))


@pytest.mark.slow
def test_compiled_training_equals_eager():
    (compiled,) = outcomes([brief()], replace(EXACT, compiled=True))
    assert compiled.compiled
    assert_alike(compiled, *outcomes([brief()]))


@pytest.mark.parametrize("stacked", [False, True])
def test_bfloat16_stays_near_float32(stacked):
    rounded, full = (outcomes([brief()], Options("cpu", dtype, stacked))[0] for dtype in ("bfloat16", "float32"))
    assert 0 < np.abs(rounded.probabilities - full.probabilities).max() < 0.02


@pytest.mark.parametrize("adaptation", [False, True])
def test_the_test_session_reaches_the_weights_only_with_adaptation(adaptation):
    data, _ = shifted()
    changed = replace(data, other=3 * data.test, test=3 * data.test)
    first, second = (outcomes([brief(each, adaptation=adaptation)])[0].weights for each in (data, changed))
    assert all(np.array_equal(first[name], second[name]) for name in first) != adaptation


def test_a_prediction_does_not_depend_on_the_other_test_clips():
    data, _ = shifted()
    whole, few = (outcomes([brief(each)])[0] for each in (data, replace(data, test=data.test[:3])))
    np.testing.assert_allclose(few.probabilities, whole.probabilities[:3], rtol=1e-9)


def test_a_part_that_is_off_ignores_its_parameters():
    off = {"attention": "plain", "adaptation": False, "recombination": False}
    assert stage_of(**off, standardise_tokens=False, nwd_weight=3, nwd_ramp=5, segments=4) == stage_of(**off)


def test_either_attention_starts_from_the_same_weights():
    plain, full = (
        stage_of(attention=kind).build(Shape((2, 80), 2), 0).state_dict() for kind in ("plain", "nonstationary")
    )
    assert plain.keys() < full.keys() and all(plain[name].equal(full[name]) for name in plain)


@pytest.mark.parametrize(
    ("n_times", "params", "message"),
    [
        (49, {}, "49 samples is too short for pool_size 50"),
        (6, {"pool_size": 4}, "6 samples is too short for segments 8"),
        (15_000, {}, "997 tokens.*Raise pool_stride"),
    ],
)
def test_a_window_that_does_not_fit_is_refused(n_times, params, message):
    with pytest.raises(InputError, match=message):
        probe(stage_of(**params), Shape((3, n_times), 2), predicts=True)


@pytest.mark.parametrize("params", [{"d_model": 30, "heads": 2}, {"heads": 5}], ids=str)
def test_a_width_that_does_not_divide_is_refused(params):
    with pytest.raises(InputError, match="d_model must be a multiple of 4"):
        Nsdanet.parse(params, "params")


def test_the_ablation_says_which_trials_saw_the_test_session():
    root = demo_root(["bci-iv-2a", "bci-iv-2b"])
    plan = Plan(load_space(SPACE, demo=True, overrides={"data": str(root)}), "float32")
    assert len(plan.trials) == 9 * 2 * 3
    access = {(trial.config.values["adaptation"], trial.target_access()) for trial in plan.trials.values()}
    assert access == {(True, "labelled-train+unlabelled-test"), (False, "labelled-train")}
    (published,) = plan.space.published
    transnet = {"attention": "plain", "adaptation": False, "recombination": True}
    assert list(published.scores) == [label(transnet)]


def score(table, events, clip, train_sessions, test_sessions, **params):
    datasets = {"own": {"recordings": table, "events": events, "clip": clip}}
    task = {"target": "own", "train_sessions": train_sessions, "test_sessions": test_sessions}
    space = Space(
        name="own", protocol="cross-session", method="nsdanet", datasets=datasets, tasks=[task], params=params
    )
    (trial,) = Plan(space, "float32").trials.values()
    return train(trial.last)


def test_it_fits_real_motor_imagery_of_64_channels_at_160_hz(real_eeg):
    params = SMALL | {"kernel_scale": 0.64, "pool_size": 32, "pool_stride": 32, "epochs": 30, "lr": 3e-3}
    finished = score(real_eeg / "eegmmidb/recordings.csv", ["T1", "T2"], [0, 4], [1, 2], [3], **params)
    assert finished.history["train_accuracy"][-1] >= 0.9
    assert finished.probabilities.shape == (15, 2)


@pytest.mark.slow
@pytest.mark.parametrize("params", [{}, {"attention": "plain", "adaptation": False}], ids=["nsdanet", "transnet"])
def test_it_reaches_90_percent_on_real_ssvep(real_eeg, params):
    finished = score(
        real_eeg / "ssvep/recordings.csv", ["20Hz", "30Hz"], [0, 3], [1, 2, 3, 4], [5, 6], epochs=40, **params
    )
    assert finished.columns["accuracy"] >= 0.9


@pytest.mark.slow
def test_on_a_simulated_shift_adaptation_beats_none_and_batch_norm_alone():
    def accuracy(seed, **params):
        data, labels = shifted(seed, n=96)
        (outcome,) = outcomes([Member(stage_of(**SMALL, epochs=60, **params), data)], Options(), seed)
        return np.mean(outcome.probabilities.argmax(1) == labels)

    full, batch_norm, none = (
        np.array([accuracy(seed, **params) for seed in range(5)])
        for params in ({}, {"nwd_weight": 0}, {"adaptation": False})
    )
    assert (full > none).all() and full.mean() > none.mean() + 0.05
    assert full.mean() > batch_norm.mean() + 0.02

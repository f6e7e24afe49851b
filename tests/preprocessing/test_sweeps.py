"""Preprocessing in whole sweeps: grids, searches, leaks, offsets and units, and models that carry it with them."""

import mne
import numpy as np
import pandas as pd
import pytest
from mne_bids import BIDSPath, write_raw_bids

from cate_sweep import InputError, export, predict, run, summarize
from cate_sweep.data import array_files
from cate_sweep.planning.plan import Plan
from cate_sweep.preprocessing import samples
from cate_sweep.space import load_space
from tests.data.files import noise, raw_of, write_fif

NET = """
import torch
from cate_sweep import Method, Model, Stage

class Power(Model):
    def __init__(self, shape):
        super().__init__()
        self.head = torch.nn.Linear(2 * shape.sample[0], shape.n_classes)

    def features(self, x):
        return torch.cat([x.mean(-1), x.square().mean(-1).log()], -1)

class Net(Method):
    signal = "raw"

    def stages(self, context):
        return [Stage("train", Power, epochs=8, batch_size=16, lr=0.1)]
"""
CUES = [(second, "ab"[second // 3 % 2]) for second in range(3, 117, 3)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(NET)
    with mne.use_log_level("error"):
        yield tmp_path


def eeg(seed):
    """Two minutes of noise, with a rhythm of 30 Hz on C3 during the clips of class b."""
    x = noise(times=12_000, seed=seed)
    for second, label in CUES:
        x[0, second * 100 :][:200] += 40 * (label == "b") * np.sin(2 * np.pi * 0.3 * np.arange(200))
    return x


def space(folder, sessions=None, **keys):
    """Writes two sessions of one subject, and returns a space that trains on the first and tests on the second."""
    for session, x in enumerate(sessions or [eeg(1), eeg(2)], 1):
        write_fif(folder / f"{session}_raw.fif", raw_of(x, annotations=CUES))
    (folder / "r.csv").write_text("file,subject,session\n1_raw.fif,1,1\n2_raw.fif,1,2")
    return {
        "name": "a",
        "protocol": "cross-session",
        "method": "net.py:Net",
        "compute_dtype": "float32",
        "datasets": {"mine": {"recordings": "r.csv", "events": ["a", "b"], "clip": [0, 2]}},
        "tasks": [{"target": "mine", "train_sessions": [1], "test_sessions": [2]}],
    } | keys


def probabilities(results):
    return np.array(results.table("predictions")["probabilities"].to_pylist())


def trial_of(document):
    (trial,) = Plan(load_space(document), "float32").trials.values()
    return trial


def test_a_grid_of_filters_gives_one_table(folder):
    results = run(space(folder, params={"highpass": 4}, studies={"band": {"lowpass": np.array([15, 40])}}))
    accuracy = results.trials().set_index("lowpass").accuracy
    assert accuracy[15] < 0.7 and accuracy[40] == 1
    assert all(f"lowpass={hertz}" in summarize(results).frame.to_csv() for hertz in (15, 40))


def test_the_same_real_clips_give_the_same_predictions_from_every_form(real_eeg, folder):
    raws = {n: mne.io.read_raw(real_eeg / f"ssvep/run{n}.edf", preload=True) for n in (1, 2)}
    epochs = {}
    for n, raw in raws.items():
        raw.save(folder / f"{n}_raw.fif", fmt="double")
        path = BIDSPath("1", f"0{n}", "flicker", datatype="eeg", root=folder / "bids")
        write_raw_bids(raw, path, format="BrainVision", allow_preload=True, event_id={"20Hz": 1, "30Hz": 2})
        epochs[n] = mne.Epochs(raw, tmin=0, tmax=3 - 1 / 256, baseline=None, preload=True)
        epochs[n].metadata = pd.DataFrame({"subject": 1, "session": [n] * len(epochs[n])})
        epochs[n].save(folder / f"{n}-epo.fif")
    for name, ending in ("raw", "_raw"), ("epochs", "-epo"):
        (folder / f"{name}.csv").write_text(f"file,subject,session\n1{ending}.fif,1,1\n2{ending}.fif,1,2")
    both = mne.concatenate_epochs(list(epochs.values()))
    arrays = {"x": both.get_data(units="uV"), "y": np.array(["20Hz", "30Hz"])[both.events[:, 2] - 1], "sfreq": 256}
    arrays |= {"subject": "1", "session": both.metadata.session.to_numpy(), "ch_names": both.ch_names}
    np.savez(folder / "clips.npz", **arrays)
    cues = {"events": ["20Hz", "30Hz"], "clip": [0, 3]}
    datasets = {"fif": {"recordings": "raw.csv", **cues}, "bids": {"bids": "bids", **cues}}
    datasets |= {"epochs": {"recordings": "epochs.csv"}, "npz": {"arrays": "clips.npz"}}
    objects = {"python epochs": both, "python arrays": arrays}
    tasks = [{"target": name, "train_sessions": [1], "test_sessions": [2]} for name in datasets | objects]
    document = {"name": "a", "protocol": "cross-session", "method": "linear", "compute_dtype": "float32"}
    params = {"bands": {"20": [18, 22], "30": [28, 32]}, "lr": 0.01}
    results = run(document | {"datasets": datasets, "tasks": tasks, "params": params}, datasets=objects)
    by_form = probabilities(results).reshape(6, 32, 2)
    np.testing.assert_allclose(by_form, np.broadcast_to(by_form[0], by_form.shape), atol=1e-4)
    assert results.trials().accuracy.min() > 0.9
    model = export(results, "model.safetensors", task="python arrays")
    np.testing.assert_allclose(predict(model, raws[2])[["p_20Hz", "p_30Hz"]], by_form[0], atol=1e-4)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"lowpass": 40, "resample": 90, "notch": 10},
        {"baseline": [-0.5, 0]},
        {"align": "euclidean"},
        {"scaling": "minmax"},
    ],
    ids=str,
)
@pytest.mark.parametrize("method", ["net.py:Net", "linear"])
def test_offsets_and_one_factor_change_no_sample(folder, method, params):
    offsets = np.random.default_rng(0).normal(0, 5000, (2, 3, 1))
    plain = trial_of(space(folder, method=method, params=params)).split.samples()
    for factor in 1e-6, 1e3:
        sessions = [factor * (eeg(n + 1) + offsets[n]) for n in range(2)]
        changed = trial_of(space(folder, sessions, method=method, params=params)).split.samples()
        for part in 0, 2:
            np.testing.assert_allclose(changed[part], plain[part], atol=2e-3)


@pytest.mark.parametrize(
    "params",
    [{"highpass": 1, "reference": "average", "baseline": [-0.5, 0], "reject": 190}, {"align": "euclidean"}],
    ids=str,
)
def test_test_data_reaches_training_only_where_the_row_says_so(folder, params):
    within = {"protocol": "within-session", "tasks": [{"target": "mine"}], "params": params}
    if "align" not in params:
        within = {"params": params}
    changed = eeg(1)
    changed[:, :1500] *= 3
    trials = [
        next(iter(Plan(load_space(space(folder, sessions, **within)), "float32").trials.values()))
        for sessions in ([eeg(1), eeg(2)], [changed, eeg(2)] if "align" in params else [eeg(1), 3 * eeg(3)])
    ]
    is_same = np.array_equal(*(trial.split.samples()[0] for trial in trials))
    assert is_same == ("unlabelled-test" not in trials[0].target_access()) == ("align" not in params)


def test_reject_leaves_out_training_windows_only_and_says_so(folder):
    sessions = [eeg(1), eeg(2)]
    for x in sessions:
        x[1, [350, 650, 11_150]] += 900
    params = {"validation": 0.2, "window": 1}
    whole, cleaned = (trial_of(space(folder, sessions, params=params | more)).split for more in ({}, {"reject": 500}))
    assert sorted(set(whole.train) - set(cleaned.train)) == [0, 2] and 72 in cleaned.validation
    np.testing.assert_equal(cleaned.parts[1:], whole.parts[1:])
    results = run(space(folder, sessions, params=params | {"reject": 500}))
    assert "6 of 152 windows exceed 500 µV" in summarize(results).render("markdown")
    with pytest.raises(InputError, match=r"'reject' at 20 µV leaves no training window"):
        run(space(folder, params={"reject": 20}))


def test_a_search_over_windows_chooses_by_clip_and_resumes_alike(folder):
    faint = [noise(times=12_000, seed=n) + (eeg(n) - noise(times=12_000, seed=n)) * 0.7 for n in (1, 2)]
    study = {"search": "random", "budget": 8, "ranges": {"window": {"choice": [0.1, 2]}, "tmin": {"choice": [0]}}}
    document = space(folder, faint, params={"validation": 0.4}, studies={"s": study})
    for _ in range(2):
        results = run(document)
        rows, members = results.trials().set_index("trial_id"), results.plan.members.to_pandas()
        (chosen,) = members[members.chosen].trial_id
        assert rows.validation_score_by_clip[chosen] == rows.validation_score_by_clip.max()
    short, whole = (rows[rows.window == seconds].iloc[0] for seconds in (0.1, 2))
    assert short.validation_score_by_clip > short.validation_score + 0.1
    assert whole.validation_score_by_clip == pytest.approx(whole.validation_score)


def test_a_search_over_windows_ignores_the_scores_by_window(folder):
    study = {"search": "random", "budget": 8, "ranges": {"window": {"choice": [0.5, 2]}}}
    plan = Plan(load_space(space(folder, params={"validation": 0.4}, studies={"s": study})), "float32")
    windows = {trial.id: trial.config.preprocessing.window for trial in plan.trials.values()}
    plan.scores_by_clip |= {id: 1 / seconds for id, seconds in windows.items()}
    plan.advance(windows)
    members = plan.stored().members.to_pandas()
    assert members[members.chosen].config.tolist() == ["window=0.5"]


@pytest.mark.parametrize("scaling_fit", ["train", "recording"])
def test_samples_that_are_made_batch_by_batch_train_the_same_model(folder, monkeypatch, scaling_fit):
    document = space(folder, params={"validation": 0.2, "scaling_fit": scaling_fit, "channels": ["C4", "C3"]})
    expected = probabilities(run(document, out="whole"))
    monkeypatch.setattr(samples, "LAZY_BYTES", 0)
    assert isinstance(trial_of(document).split.samples()[0], samples.LazySamples)
    np.testing.assert_array_equal(probabilities(run(document, out="lazy")), expected)


def test_an_exported_model_preprocesses_a_file_a_raw_epochs_and_arrays(folder):
    params = {
        "reference": "average",
        "channels": ["C3"],
        "filter_bank": [[8, 12], [25, 35]],
        "resample": 80,
        "tmin": 0.5,
    }
    results = run(space(folder, params=params))
    model, stored = export(results, "model.safetensors"), probabilities(results)

    def predicted(data, **options):
        return predict(model, data, method="net.py:Net", **options)[["p_a", "p_b"]].to_numpy()

    raw = mne.io.read_raw("2_raw.fif", preload=True)
    for data in "2_raw.fif", raw.copy().reorder_channels(["C4", "C3", "Cz"]):
        np.testing.assert_allclose(predicted(data), stored, atol=1e-5)
    epochs = mne.Epochs(raw, tmin=-1, tmax=2.99, baseline=None)  # long enough for the filters to settle
    np.testing.assert_allclose(predicted(epochs), stored, atol=0.01)
    clips = epochs.load_data().crop(0.5, 1.99)
    np.testing.assert_allclose(predicted(clips.get_data(units="uV")), predicted(clips), atol=1e-5)
    np.testing.assert_allclose(predicted(clips.get_data(), units="V"), predicted(clips), atol=1e-5)
    assert len(predicted(raw.get_data(units="uV"))) == 120 / 1.5
    for data, message in [
        (clips.get_data(), "units must differ"),
        (raw.copy().drop_channels("Cz"), "lacks channels that the model needs: CZ"),
        (np.ones((2, 5, 150)), "should have these 3: C3, CZ, C4"),
    ]:
        with pytest.raises(InputError, match=message):
            predicted(data)


@pytest.mark.parametrize("fault", ["flat", "marked bad", "bad stretch"])
def test_bad_data_in_one_class_gives_no_score(folder, fault):
    rows = ["file,subject,label"]
    for subject, label in np.ndindex(6, 2):
        raw = raw_of(noise(times=6000, seed=2 * subject + label))
        if label and fault == "flat":
            raw[0, :] = 0
        elif label and fault == "marked bad":
            raw[subject % 2, :] = raw.get_data([subject % 2]) * 10
            raw.info["bads"] = [raw.ch_names[subject % 2]]
        elif label:
            raw[:, :3000] = raw.get_data(stop=3000) * 10
            raw.annotations.append(0, 30, "BAD_muscle")
        rows.append(f"{write_fif(folder / f'{subject}{label}_raw.fif', raw).name},{subject},{label}")
    (folder / "null.csv").write_text("\n".join(rows))
    document = {"name": "a", "protocol": "leave-one-subject-out", "method": "linear", "tasks": [{"target": "null"}]}
    results = run(document | {"datasets": {"null": {"recordings": "null.csv"}}, "params": {"lr": 0.01, "epochs": 5}})
    # The tolerance is three standard errors of 540 windows.
    assert results.trials().balanced_accuracy.mean() == pytest.approx(0.5, abs=0.07)
    assert ("marked bad" if "bad" in fault else "flat") in summarize(results).render("markdown")


@pytest.mark.slow
def test_workers_that_map_the_cached_corpus_train_the_same_model(folder, monkeypatch):
    monkeypatch.setattr(array_files, "_MAPPED_BYTES", 0)
    document = space(folder, params={"lowpass": 41}, compile=False)
    assert array_files.mapped_file(trial_of(document).split.view.corpus.x)
    local, ray = (probabilities(run(document, out=name, executor=name)) for name in ("local", "ray"))
    np.testing.assert_allclose(ray, local, atol=1e-5)

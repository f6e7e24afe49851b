"""Which model `export` takes, and which part of a recording `predict` labels."""

import mne
import numpy as np
import pandas as pd
import pytest

from cate_sweep import InputError, export, predict, run
from cate_sweep.inference.selection import select_trial


def recording(seed, events=()):
    """Returns 12 s of noise, with an event "a" or "b" in turn at each of these times."""
    x = 1e-5 * np.random.default_rng(seed).normal(size=(3, 12 * 128))
    raw = mne.io.RawArray(x, mne.create_info(["C3", "Cz", "C4"], 128, "eeg"), verbose="error")
    return raw.set_annotations(mne.Annotations(events, 0, ["ab"[n % 2] for n in range(len(events))]))


def sweep(folder, dataset, events=(), **keys):
    rows = ["file,subject,session" + ("" if events else ",label")]
    for seed, (session, label) in enumerate([(1, "a"), (1, "b"), (2, "a"), (2, "b")]):
        recording(seed, events).save(folder / f"{seed}_raw.fif", verbose="error")
        rows.append(f"{seed}_raw.fif,s1,{session}" + ("" if events else f",{label}"))
    (folder / "files.csv").write_text("\n".join(rows))
    space = {"name": "toy", "protocol": "cross-session", "method": "linear", **keys}
    space["datasets"] = {"toy": {"recordings": folder / "files.csv", **dataset}}
    space["tasks"] = [{"target": "toy", "train_sessions": [1], "test_sessions": [2]}]
    return run(space, out=folder / "sweep", executor="local")


@pytest.fixture(scope="module")
def cropped(tmp_path_factory):
    keys = {"params": {"epochs": 1, "tmax": 6}, "studies": {"rates": {"lr": [0.1, 0.01, 0.001]}}}
    return sweep(tmp_path_factory.mktemp("cropped"), {"window": 2}, names={"lr=0.01": "Slow"}, **keys)


@pytest.mark.parametrize(("name", "lr"), [("lr=0.01", 0.01), ("Slow", 0.01), ("0.1", 0.1), ("Slow (base)", 0.01)])
def test_a_config_is_found_by_what_the_table_calls_it(cropped, name, lr):
    assert cropped.trials().set_index("trial_id").lr[select_trial(cropped, {"config": name})] == lr


def test_an_unknown_config_is_refused(cropped):
    with pytest.raises(InputError, match="no such trial with config 'Fast'"):
        select_trial(cropped, {"config": "Fast"})


def test_a_model_that_reads_only_the_start_of_a_file_says_so_and_can_label_the_rest(cropped, tmp_path, caplog):
    model = export(cropped, tmp_path / "model.safetensors", config="Slow")
    whole = predict(model, recording(9), whole=True)
    assert whole.start.tolist() == [0, 2, 4, 6, 8, 10] and "--whole" not in caplog.text
    pd.testing.assert_frame_equal(predict(model, recording(9)), whole[:3])
    assert "only the first 6 of its 12 s are labelled" in caplog.text


def test_a_model_of_cued_clips_gives_their_times_and_can_label_a_recording_without_cues(tmp_path):
    results = sweep(tmp_path, {"events": ["a", "b"], "clip": [0.5, 2.5]}, [0, 3, 6, 9], params={"epochs": 1})
    model, new = export(results, tmp_path / "model.safetensors"), recording(9, [1.5, 7])
    cued, whole = predict(model, new), predict(model, new, whole=True)
    assert cued.start.tolist() == [2, 7.5] and whole.start.tolist() == [0, 2, 4, 6, 8, 10]
    assert cued.p_a[0] == pytest.approx(whole.p_a[1])
    with pytest.raises(InputError, match="without --event"):
        predict(model, new, events=["a"], whole=True)


def test_a_mistyped_model_is_said_to_be_missing(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        predict(tmp_path / "modle.safetensors", recording(0))

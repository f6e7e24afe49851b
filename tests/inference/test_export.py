"""Exporting a model of raw EEG from a sweep that sets no preprocessing."""

import mne
import numpy as np
import yaml

from cate_sweep import export, predict, run

SMALL = {"d_model": 4, "heads": 2, "depth": 1, "kernel_scale": 0.2, "pool_size": 8, "pool_stride": 8, "epochs": 2}


def test_a_model_of_unfiltered_eeg_gives_its_stored_predictions(tmp_path):
    rng, rows = np.random.default_rng(0), ["file,subject,session,label"]
    for session, label in (1, "a"), (1, "b"), (2, "a"), (2, "b"):
        x = 1e-5 * (rng.normal(size=(3, 512)) + 5 * rng.normal(size=(3, 1)))  # with an offset on each channel
        raw = mne.io.RawArray(x, mne.create_info(["C3", "Cz", "C4"], 64, "eeg"), verbose="error")
        raw.save(tmp_path / f"{session}{label}_raw.fif", verbose="error")
        rows.append(f"{session}{label}_raw.fif,s1,{session},{label}")
    (tmp_path / "files.csv").write_text("\n".join(rows))
    space = {"name": "raw", "protocol": "cross-session", "method": "nsdanet", "params": SMALL}
    space["datasets"] = {"toy": {"recordings": "files.csv"}}
    space["tasks"] = [{"target": "toy", "train_sessions": [1], "test_sessions": [2]}]
    (tmp_path / "space.yaml").write_text(yaml.safe_dump(space))

    results = run(tmp_path / "space.yaml", out=tmp_path / "sweep", executor="local")
    found = predict(export(results, tmp_path / "model.safetensors"), tmp_path / "2b_raw.fif")
    stored = np.stack(results.predictions().query("label == 'b'").probabilities)
    np.testing.assert_allclose(found[["p_a", "p_b"]], stored, atol=1e-5)

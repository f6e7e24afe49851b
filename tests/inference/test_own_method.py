"""One sweep of a user's method that spans two files, and what survives edits to them."""

import logging
import shutil
from pathlib import Path

import pandas as pd
import pytest

from cate_sweep import InputError, Results, dry_run, export, predict, run
from tests.support import toy_space, toy_table

EXAMPLE = (Path(__file__).parents[2] / "search_spaces" / "my_method.py").read_text()
NOTES = """
    def notes(self, metrics):
        return [Note("Nothing was dropped.")] if self.drop_channels == 0 else []
"""
MAIN = "from cate_sweep import Note\nfrom units import unit\n" + EXAMPLE.replace("nn.GELU()", "unit()") + NOTES
UNITS = "from torch import nn\n\ndef unit():\n    return nn.GELU()\n"
GOOD = "drop_channels=0, lr=0.01"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    studies = {"s": {"drop_channels": [0, 0.2], "lr": [0.01, 1e30]}}
    toy_space(folder, toy_table(subjects=1), method="mine.py:MyMethod", params={"epochs": 3}, studies=studies)
    (folder / "mine.py").write_text(MAIN)
    (folder / "units.py").write_text(UNITS)
    run(folder / "space.yaml", out=folder / "sweep")
    export(folder / "sweep", folder / "model.safetensors", config=GOOD)
    return folder


@pytest.fixture
def study(trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "study")
    space = copy / "sweep" / "sweep.yaml"
    space.write_text(space.read_text().replace(str(trained), str(copy)))
    return copy


def predictions(study, method="mine.py:MyMethod", model="model.safetensors"):
    return predict(study / model, study / "toy.csv", method=str(study / method))


def test_a_diverged_trial_names_its_stage_and_epoch(study, caplog):
    caplog.set_level(logging.INFO, "cate_sweep")
    results = run(study / "space.yaml", out=study / "sweep")
    trials, epochs = results.trials().set_index("trial_id"), results.epochs()
    first = epochs[~epochs.loss.abs().lt(float("inf"))].groupby("trial_id").epoch.min()
    assert trials.diverged_epoch.dropna().to_dict() == first.to_dict() and len(first) == 2
    assert trials.diverged_stage.dropna().to_dict() == dict.fromkeys(first.index, "train")
    assert f"2 diverged (2 in stage 'train', epoch {first.min()})" in caplog.text


@pytest.mark.slow
def test_rays_workers_get_the_imported_file_too(study):
    on_ray = run(study / "space.yaml", out=study / "ray", executor="ray").trials()
    columns = ["trial_id", "status", "accuracy"]
    pd.testing.assert_frame_equal(on_ray[columns], Results(study / "sweep").trials()[columns])


def test_a_methods_notes_are_stored_with_its_rows(trained):
    results = Results(trained / "sweep")
    (trial_id,) = results.trials().query("drop_channels == 0 and status == 'ok'").trial_id
    assert results.notes()[["trial_id", "text"]].values.tolist() == [[trial_id, "Nothing was dropped."]]


def test_a_comment_a_new_name_and_a_new_option_keep_the_rows_and_the_model(study, caplog):
    caplog.set_level(logging.INFO, "cate_sweep")
    before, expected = Results(study / "sweep").trials(), predictions(study)
    (study / "mine.py").unlink()
    (study / "renamed.py").write_text(f"# a comment\n{MAIN}\n    option: int = 7\n")
    after = run(study / "space.yaml", out=study / "sweep", overrides={"method": "renamed.py:MyMethod"}).trials()
    assert "Nothing was left to train" in caplog.text
    pd.testing.assert_frame_equal(after, before.assign(method="renamed.py:MyMethod", option=7))
    pd.testing.assert_frame_equal(predictions(study, "renamed.py:MyMethod"), expected)


def test_after_an_edit_the_sweeps_copy_serves_but_only_when_it_is_named(study, caplog):
    caplog.set_level(logging.INFO, "cate_sweep")
    expected = predictions(study)
    (study / "units.py").write_text(UNITS.replace("GELU", "Tanh"))
    assert "4 to train" in dry_run(study / "space.yaml", out=study / "sweep")
    assert "4 finished trials must be trained again" in caplog.text
    with pytest.raises(InputError, match="another version"):
        predictions(study)

    (revision,) = set(Results(study / "sweep").trials().method_revision)
    copy = study / "sweep" / "code" / revision.partition("+")[2]
    assert {path.name: path.read_text() for path in copy.iterdir()} == {"mine.py": MAIN, "units.py": UNITS}
    with pytest.raises(InputError, match=f"has changed.*\n.*--method {copy}/mine.py:MyMethod"):
        export(study / "sweep", study / "again.safetensors", config=GOOD)
    export(study / "sweep", study / "again.safetensors", config=GOOD, method=f"{copy}/mine.py:MyMethod")
    pd.testing.assert_frame_equal(predictions(study, f"{copy}/mine.py:MyMethod", "again.safetensors"), expected)


def test_a_folder_cannot_have_its_own_copy_run(study):
    (copy,) = (study / "sweep" / "code").iterdir()
    (copy / "mine.py").write_text(f"open({str(study / 'ran')!r}, 'w').close()\n{MAIN}")
    space = study / "sweep" / "sweep.yaml"
    space.write_text(space.read_text().replace(str(study / "mine.py"), f"code/{copy.name}/mine.py"))
    with pytest.raises(InputError, match="run only if you name it"):
        export(study / "sweep", study / "again.safetensors", config=GOOD)
    assert not (study / "ran").exists()

"""`tensorboard=True`, compared with the rows that the sweep stores."""

import shutil
import struct
from collections import defaultdict

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData
from tensorboardX.record_writer import RecordWriter

import cate_sweep
from cate_sweep.execution.messages import Progress
from tests.execution.test_status import LINEAR, after_each_message
from tests.support import TINY, toy_space, toy_table


def records(path):
    data = path.read_bytes()
    while data:
        (length,) = struct.unpack("<Q", data[:8])
        yield data[12 : 12 + length]
        data = data[16 + length :]


def read_runs(out, kind="trials"):
    """Returns each run's scalars as (epoch, value) by tag, and its start of a session under "hparams"."""
    runs = {}
    for folder in (out / "tensorboard" / kind).iterdir():
        run = runs[folder.name] = defaultdict(list)
        for path in folder.glob("events.*"):
            for event in map(Event.FromString, records(path)):
                for value in event.summary.value:
                    if value.tag == "_hparams_/session_start_info":
                        content = value.metadata.plugin_data.content
                        run["hparams"] = HParamsPluginData.FromString(content).session_start_info
                    elif value.HasField("simple_value"):
                        run[value.tag].append((event.step, value.simple_value))
    return runs


def assert_runs_equal_rows(results):
    runs, rows, epochs = read_runs(results.folder), results.trials(), results.epochs()
    assert len(runs) == len(rows)
    for row in rows.itertuples():
        (run,) = (
            run
            for name, run in runs.items()
            if f"subject={row.subject}," in name and run["hparams"].hparams["lr"].number_value == row.lr
        )
        own = epochs[(epochs.trial_id == row.trial_id) & (epochs.stage != "pretrain")]
        for metric in "loss", "validation_accuracy":
            np.testing.assert_allclose(run[metric], own[["epoch", metric]], rtol=1e-6)
        assert run["reported_validation_score"][0][1] == pytest.approx(row.validation_score)
        assert run.keys() - set(epochs.columns) == {"hparams", "reported_validation_score"}  # so, no test score
    assert len({run["hparams"].group_name for run in runs.values()}) == rows.lr.nunique()


def test_curves_are_live_and_a_resumed_run_has_each_epoch_once(tmp_path, monkeypatch):
    def stop(pack, message):
        if isinstance(message, Progress) and message.share == 0.5:
            raise KeyboardInterrupt

    space, out = toy_space(tmp_path, **LINEAR), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_each_message(patch, stop)
        cate_sweep.run(space, out=out, executor="local", pack=2, tensorboard=True)
    assert [[epoch for epoch, _ in run["loss"]] for run in read_runs(out).values()] == [[1, 2, 3]] * 2
    after_each_message(monkeypatch, lambda pack, message: None)
    assert_runs_equal_rows(cate_sweep.run(space, out=out, executor="local", tensorboard=True))

    path = next(out.rglob("events.*"))
    writer = RecordWriter(str(tmp_path / "expected"))
    for record in records(path):
        writer.write(record)
    writer.close()
    assert path.read_bytes() == (tmp_path / "expected").read_bytes()


def test_earlier_trials_are_filled_in_and_those_outside_the_plan_leave(tmp_path):
    space, out = toy_space(tmp_path, params=TINY | {"validation": 0.34}), tmp_path / "out"
    options = {"out": out, "executor": "local"}
    cate_sweep.run(space, **options)
    assert not (out / "tensorboard").exists()
    assert_runs_equal_rows(
        cate_sweep.run(space, overrides=["studies.a={lr: [0.01, 0.1]}"], tensorboard=True, **options)
    )
    assert sum(",lr=0.01," in name for name in read_runs(out)) == 3  # though `params` has that value too
    (pretraining,) = read_runs(out, "stages").values()
    assert [epoch for epoch, _ in pretraining["pretrain/loss"]] == [1, 2] and "hparams" not in pretraining
    kept = {path for path in out.rglob("events.*") if "lr=0.1" not in str(path)}
    assert_runs_equal_rows(cate_sweep.run(space, tensorboard=True, **options))
    assert set(out.rglob("events.*")) == kept


def test_a_model_that_two_tasks_share_is_named_after_both(tmp_path):
    tasks = [{"source": "origin", "target": "toy"}, {"source": "other", "target": "toy"}]
    datasets = {name: {"features": f"{name}.csv"} for name in ("origin", "other", "toy")}
    toy_table(seed=2).to_csv(tmp_path / "other.csv", index=False)
    space = toy_space(tmp_path, method="linear", params={"epochs": 1}, datasets=datasets, tasks=tasks, subjects=["s1"])
    cate_sweep.run(space, out=tmp_path / "out", tensorboard=True)
    ((name, run),) = read_runs(tmp_path / "out").items()
    assert name.startswith("linear,task=origin-to-toy+other-to-toy,subject=s1,")
    assert run["hparams"].hparams["task"].string_value == "origin->toy+other->toy"


def test_any_name_stays_in_the_folder_and_a_failed_write_costs_no_trial(tmp_path, caplog):
    tasks = [{"source": "origin", "target": "toy", "name": "../../" + "é" * 200}]
    space, out = toy_space(tmp_path, **LINEAR, tasks=tasks), tmp_path / "out"
    cate_sweep.run(space, out=out, executor="local", tensorboard=True)
    assert len(read_runs(out)) == len(list(tmp_path.rglob("events.*"))) == 6
    shutil.rmtree(out / "tensorboard")
    (out / "tensorboard").touch()
    assert len(cate_sweep.run(space, out=out, overrides=["seeds=[0, 1]"], tensorboard=True).trials()) == 12
    assert caplog.text.count("cannot be written") == 1

"""The store under crashes and damage, without Ray."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cate_sweep import InputError, Results
from cate_sweep.store import Store
from cate_sweep.store.format import SCHEMAS, VERSION_KEY, is_sound, reader
from cate_sweep.store.lookup import earlier_plan
from cate_sweep.store.manifest import MEMBERS, Manifest, StoredPlan
from cate_sweep.store.stages import Checkpoints, Stages


def plan(ids):
    members = pa.Table.from_pylist([{"trial_id": id, "study": "base", "task": "toy"} for id in ids], MEMBERS)
    return StoredPlan(Manifest(name="toy", protocol="cross-corpus", simulated=True, tasks=[], studies=[]), members)


def pack(ids, score=0.5):
    rows = {
        "trials": [{"trial_id": id, "status": "ok", "accuracy": score} for id in ids],
        "epochs": [{"trial_id": id, "epoch": epoch, "loss": score} for id in ids for epoch in (1, 2)],
        "predictions": [{"trial_id": id, "window": n, "probabilities": [score]} for id in ids for n in range(3)],
    }
    return {kind: pa.Table.from_pylist(rows[kind], SCHEMAS[kind]) for kind in rows}


def sweep(folder, ids, *packs):
    with Store(folder) as store:
        store.write_plan(plan(ids))
        for each in packs:
            store.add(pack(each))
        store.merge(plan(ids))


def readable(folder):
    """The trials of a folder, each of which must have its rows exactly once."""
    results = Results(folder)
    ids = sorted(results.trials()["trial_id"])
    assert len(ids) == len(set(ids))
    assert sorted(results.table("epochs", trials=ids)["trial_id"].to_pylist()) == sorted(ids * 2)
    assert sorted(results.table("predictions", trials=ids)["trial_id"].to_pylist()) == sorted(ids * 3)
    return "".join(ids)


def test_a_crash_between_any_two_changes_to_the_folder_loses_nothing(tmp_path, monkeypatch):
    sweep(folder := tmp_path / "sweep", "abc", "ab", "c")
    moments = []

    def photographing(change):
        def changed(*arguments, **options):
            moments.append(shutil.copytree(folder, tmp_path / str(len(moments))))
            return change(*arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        for owner, name in (Path, "replace"), (Path, "rename"), (os, "unlink"), (os, "rmdir"):
            patch.setattr(owner, name, photographing(getattr(owner, name)))
        sweep(folder, "bcde", "d", "e")  # which also archives a

    seen = [readable(moment) for moment in moments]
    assert [ids for ids, _ in itertools.groupby(seen)] == ["abc", "bc", "bcd", "bcde"]
    for moment, ids in zip(moments, seen, strict=True):
        sweep(moment, "abcde")
        assert readable(moment) == "a" + ids.removeprefix("a")
        assert len(pq.read_table(moment / "predictions.parquet")) == 3 * len(readable(moment))
        assert not [*moment.glob("parts/*"), *moment.rglob(".draft-*")]


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
@pytest.mark.parametrize("files_before", range(4))
def test_a_merge_that_is_cut_short_keeps_its_parts(tmp_path, monkeypatch, fault, files_before):
    replace, calls = Path.replace, itertools.count()

    def failing(*arguments):
        if next(calls) == files_before:
            raise fault
        return replace(*arguments)

    sweep(tmp_path, "abc", "a")
    with Store(tmp_path) as store:
        store.add(pack("bc"))
        monkeypatch.setattr(Path, "replace", failing)
        with pytest.raises(type(fault)):
            store.merge(plan("abc"))
    assert readable(tmp_path) == "abc"
    assert not list(tmp_path.rglob(".draft-*"))


@pytest.mark.parametrize("kind", ["trials", "epochs", "predictions"])
@pytest.mark.parametrize("harm", ["empty", "cut", "last column"])
def test_a_damaged_part_costs_only_its_own_trials(tmp_path, caplog, kind, harm):
    with Store(tmp_path) as store:
        store.add(pack("ab"))
        store.add(pack("c"))
    path = min(tmp_path.glob(f"parts/*/{kind}.parquet"))
    content, group = bytearray(path.read_bytes()), pq.read_metadata(path).row_group(0)
    last = group.column(group.num_columns - 1)
    content[(last.dictionary_page_offset or last.data_page_offset) + last.total_compressed_size - 1] ^= 1
    path.write_bytes({"empty": b"", "cut": content[:-20], "last column": content}[harm])

    with Store(tmp_path) as store:
        assert store.finished() == {"c"}
        assert f"{path} is damaged" in caplog.text
        store.write_plan(plan("abc"))
        store.add(pack("ab", score=0.25))
        store.merge(plan("abc"))
    assert readable(tmp_path) == "abc"
    assert Results(tmp_path).epochs().groupby("trial_id")["loss"].max().tolist() == [0.25, 0.25, 0.5]


def flips(path):
    """Leaves the file with one wrong bit in each of its bytes in turn."""
    content = path.read_bytes()
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :])
        yield


def after_each_flip(path, read):
    """Yields what `read` returns after each of `flips`. Where it refuses the file, its error must name it."""
    for _ in flips(path):
        try:
            found = read()
        except InputError as error:  # the bit was in the format's stamp
            assert str(path) in str(error)
        else:
            yield found


def test_no_wrong_bit_in_a_table_goes_unnoticed(tmp_path):
    sweep(tmp_path, "ab", "ab")
    table = reader(path := tmp_path / "epochs.parquet").read()
    for sound in after_each_flip(path, lambda: is_sound(path)):
        assert not sound or reader(path).read().equals(table)


def test_no_wrong_bit_in_a_plan_goes_unnoticed(tmp_path):
    plan("ab").write(path := tmp_path / "plan.parquet")
    for found in after_each_flip(path, lambda: earlier_plan(tmp_path)):
        assert not found or (found.manifest == plan("ab").manifest and found.members.equals(plan("ab").members))


def test_no_wrong_bit_in_a_stage_goes_unnoticed(tmp_path):
    stages = Stages(tmp_path)
    stages.save("id", {"bias": np.array(1.0), "weight": np.array([2.0, 3.0])}, {"loss": np.ones(1)})
    for _ in flips(stages.path("id")):
        weights = stages.weights("id")
        assert weights is None or {name: each.tolist() for name, each in weights.items()} == {
            "bias": 1,
            "weight": [2, 3],
        }


def test_a_checkpoint_of_another_training_or_another_engine_is_dropped(tmp_path, monkeypatch):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.write("one", {"step": np.array(3)})
    shutil.copy(checkpoints.path("one"), checkpoints.path("other"))
    assert checkpoints.read("one") == {"step": 3}
    assert checkpoints.read("other") is None

    monkeypatch.setattr(Path, "read_bytes", lambda path: b"a later engine's source")
    assert Checkpoints(tmp_path).read("one") is None
    assert "one" not in checkpoints


@pytest.mark.parametrize(("stamp", "words"), [({}, "not written by"), ({VERSION_KEY: "3"}, "a newer cate-sweep")])
def test_a_file_of_another_program_or_version_is_left_alone(tmp_path, stamp, words):
    pq.write_table(pack("a")["trials"].replace_schema_metadata(stamp), path := tmp_path / "trials.parquet")
    with pytest.raises(InputError, match=words):
        sweep(tmp_path, "a")
    assert path.exists()

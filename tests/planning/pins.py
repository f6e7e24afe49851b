"""What `test_pins.py` holds fixed. `python -m tests.planning.pins` writes today's values to `pins.json`."""

import json
import tempfile
from dataclasses import MISSING, fields
from pathlib import Path

from cate_sweep import Stage
from cate_sweep.methods import BUILT_IN
from tests.methods.test_contract import SERVES, TASKS, last_stage_run, method_of
from tests.support import plan_of, toy_space, toy_table, train

FILE = Path(__file__).with_name("pins.json")


def linear_id(folder):
    """Of a table of whole numbers, which is the same on every machine."""
    table = toy_table(subjects=1)
    features = table.select_dtypes(float).columns
    table[features] = [[(7 * row + column**2) % 101 for column in range(len(features))] for row in range(len(table))]
    keys = {"protocol": "cross-session", "tasks": [{"target": "toy", "train_sessions": [1], "test_sessions": [2]}]}
    table["session"] = 1 + (table["clip"] > 4)
    (trial_id,) = plan_of(toy_space(folder, table, method="linear", params={}, **keys)).trials
    return trial_id


def losses(name):
    """The float64 loss of each epoch of each stage, under the first protocol that the method serves."""
    last = last_stage_run(method_of(name, None, epochs=3), next(iter(SERVES.get(name, TASKS))))
    return {each.stage.name: train(each).history["loss"].tolist() for each in last.chain}


def stage_defaults():
    return {field.name: field.default for field in fields(Stage) if field.default is not MISSING}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        pins = {"linear_id": linear_id(Path(folder)), "stage_defaults": stage_defaults()}
    FILE.write_text(json.dumps(pins | {"losses": {name: losses(name) for name in BUILT_IN}}, indent=1) + "\n")

"""Each backbone trains on a fold of the paper's size: 11 subjects, 32 clips of each a step, 62 x 250 x 5 a clip."""

import json
import resource
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from cate_sweep.data.simulator import simulate
from cate_sweep.engine.layers import has_bfloat16
from cate_sweep.methods.backbones import FeatureBackbone
from tests.support import plan_of, train

ROOT = Path(__file__).parents[2]

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")]


@pytest.fixture(scope="module")
def full_seed(tmp_path_factory):
    simulate(folder := tmp_path_factory.mktemp("seed"), ["seed"])
    return folder


@pytest.mark.parametrize("backbone", get_args(FeatureBackbone))
def test_trains_within_16_gb(backbone, full_seed):
    command = [sys.executable, "-m", "tests.methods.test_full_size", backbone, full_seed]
    found = json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)
    print(backbone, found)
    assert found["sample"] == [62, 250, 5]
    assert found["rows"] == 11 * 32
    assert found["finite"]
    assert found["peak_gb"] < 16
    if backbone == "dbn":
        assert found["largest"] == 77_500 * 2_645


def one_epoch(backbone, data):
    changes = f"data={data}", "subjects=[1]", "params.epochs=1", "params.pretrain_epochs=1", "studies=null"
    dtype = "bfloat16" if has_bfloat16("cpu") else "float32"
    plan = plan_of(ROOT / "search_spaces/generalization.yaml", *changes, f"params.backbone={backbone}", dtype=dtype)
    (trial,) = plan.trials.values()
    finished = train(trial.last)
    return {
        "sample": trial.last.shape.sample,
        "rows": trial.last.stage.batch_rows(trial.last.shape),
        "finite": bool(np.isfinite(finished.history["loss"]).all()) and finished.probabilities is not None,
        "largest": max(weight.size for weight in finished.weights.values()),
        "dtype": dtype,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


if __name__ == "__main__":
    print(json.dumps(one_epoch(*sys.argv[1:])))

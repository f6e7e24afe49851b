"""Fixed values that show when a change moves results without changing ids, or ids without need."""

import json

import pytest

from cate_sweep.methods import BUILT_IN
from tests.planning import pins

PINNED = json.loads(pins.FILE.read_text())
REGENERATE = "Then run `python -m tests.planning.pins`."
RAISE = (
    "Results have moved. Unless only a method's own code changed, raise ENGINE_REVISION in "
    f"cate_sweep/planning/identity.py, or users' sweeps will mix old and new scores. {REGENERATE}"
)


def test_the_id_of_a_trial_is_pinned(tmp_path):
    assert pins.linear_id(tmp_path) == PINNED["linear_id"], (
        "Ids have changed, so users will have to train their stored sweeps again. That is right only if you raised "
        f"ENGINE_REVISION or edited the linear model. {REGENERATE}"
    )


def test_the_defaults_that_ids_leave_out_are_pinned():
    assert PINNED["stage_defaults"].items() <= pins.stage_defaults().items(), RAISE


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_losses_of_each_method_are_pinned(name):
    assert name in PINNED["losses"], f"{name} is new. {REGENERATE}"
    # Scaling and first weights are float32, and their last bit can differ between processors.
    expected = {stage: pytest.approx(losses, rel=1e-5) for stage, losses in PINNED["losses"][name].items()}
    assert pins.losses(name) == expected, RAISE

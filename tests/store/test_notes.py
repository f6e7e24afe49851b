"""Methods' notes, as they are stored and as they follow from the rows of version 0.1.0."""

import pandas as pd
import pytest

from cate_sweep.methods.cate import Cate
from cate_sweep.store import notes


@pytest.mark.parametrize(
    ("variant", "bound", "is_noted"),
    [("full", 0.0, True), ("full", 0.01, False), ("no_nerm", 0.0, False), ("no_pretrain", None, False)],
)
def test_a_noise_cap_that_never_bound_is_noted_in_new_rows_and_in_old_ones(variant, bound, is_noted):
    metrics = {} if bound is None else {"noise_cap_bound": bound}
    new = {"trial_id": "a", notes.COLUMN: notes.encode(Cate(variant=variant).notes(metrics))}
    old = {"trial_id": "a", "variant": variant, **metrics}
    expected = [["a", "the cap never bound", "noise_cap"]] if is_noted else []
    for row in new, old, new | old:
        assert notes.decode(pd.DataFrame([row])).values.tolist() == expected


def test_a_sweep_without_rows_has_no_notes():
    assert notes.decode(pd.DataFrame({"trial_id": []})).empty

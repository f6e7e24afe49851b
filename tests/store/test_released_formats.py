"""Folders as each released format wrote them, from made-up data. They must keep opening whole."""

from pathlib import Path

import pandas as pd
import pytest

from cate_sweep import Results, summarize


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def test_a_stored_sweep_opens_whole(folder):
    results = Results(folder)
    for kind in "trials", "epochs", "predictions", "embeddings":
        pd.testing.assert_frame_equal(results.table(kind).to_pandas(), pd.read_parquet(folder / f"{kind}.parquet"))
    means = pd.read_parquet(folder / "trials.parquet").groupby("variant").accuracy.mean()
    assert summarize(results).frame["mean"].tolist() == pytest.approx(means.tolist())

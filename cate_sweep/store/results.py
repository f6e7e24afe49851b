"""Reads a sweep's folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from cate_sweep.folders import find_sweep
from cate_sweep.store import lookup, notes
from cate_sweep.store.format import Kind, file_of
from cate_sweep.store.manifest import StoredPlan


class Results:
    """The results of a sweep's latest plan, whether the sweep is finished, running or was killed.

    Args:
        folder: A sweep's folder, or a folder of sweeps, of which the newest is taken. By default, `results/`.

    Example:
        Results("results/ablation").trials().groupby("variant").accuracy.mean()
    """

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = find_sweep(folder)
        with lookup.reading(plan_file := file_of(self.folder, "plan")):
            self.plan = StoredPlan.read(plan_file)

    def trials(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Returns one row for each trial, with its parameters and scores. `columns` limits what is read."""
        return self.table("trials", columns).to_pandas()

    def epochs(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Returns one row for each trial, stage and epoch, with its loss. `columns` limits what is read."""
        return self.table("epochs", columns).to_pandas()

    def predictions(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Returns one row for each trial and test sample. `columns` limits what is read."""
        return self.table("predictions", columns).to_pandas()

    def notes(self) -> pd.DataFrame:
        """Returns the methods' notes on their trials, as rows of `trial_id`, `text` and `parameter`."""
        return notes.decode(self.trials(notes.COLUMNS_READ))

    def table(self, kind: Kind, columns: Sequence[str] | None = None, trials: Iterable[str] | None = None) -> pa.Table:
        """Returns one kind of rows as an Arrow table.

        Args:
            kind: "trials", "epochs", "predictions" or "embeddings".
            columns: The columns to read beside `trial_id`. One that no trial has is left out. By default, all.
            trials: The ids of the trials to read. By default, those of the plan.
        """
        wanted = set(self.plan.members["trial_id"].to_pylist() if trials is None else trials)
        while True:
            folders = lookup.sources(self.folder)
            try:
                table = lookup.gather(lookup.files(folders, kind), kind, wanted, columns)
            except FileNotFoundError:  # a running sweep has just merged its parts
                continue
            return self.plan.relabel(table) if kind == "trials" else table

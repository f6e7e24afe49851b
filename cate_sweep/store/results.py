"""Reading a sweep's folder, whether it is finished, running or was killed."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from cate_sweep.errors import InputError
from cate_sweep.store import lookup
from cate_sweep.store.format import Kind, file_of
from cate_sweep.store.manifest import StoredPlan


class Results:
    """The current plan's results. Without a folder, the newest sweep under `results/`."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = _find_sweep(Path(folder or "results"))
        with lookup.reading(plan_file := file_of(self.folder, "plan")):
            self.plan = StoredPlan.read(plan_file)

    def trials(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        return self.table("trials", columns).to_pandas()

    def epochs(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        return self.table("epochs", columns).to_pandas()

    def predictions(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        return self.table("predictions", columns).to_pandas()

    def table(self, kind: Kind, columns: Sequence[str] | None = None, trials: Iterable[str] | None = None) -> pa.Table:
        """One kind of rows, always with `trial_id`. A column that no trial has is left out."""
        wanted = set(self.plan.members["trial_id"].to_pylist() if trials is None else trials)
        while True:
            folders = lookup.sources(self.folder)
            try:
                table = lookup.gather(lookup.files(folders, kind), kind, wanted, columns)
            except FileNotFoundError:  # a running sweep has just merged its parts
                continue
            return self.plan.relabel(table) if kind == "trials" else table


def _find_sweep(folder: Path) -> Path:
    if file_of(folder, "plan").exists():
        return folder
    if plans := list(folder.glob("*/plan.parquet")):
        return max(plans, key=lambda plan: plan.stat().st_mtime_ns).parent
    raise InputError(f"{folder} holds no sweep. Name a sweep's folder, or start one with 'cate-sweep run'.")

"""A sweep's folder of Parquet files."""

from cate_sweep.store.results import Results
from cate_sweep.store.writer import Store

__all__ = ["Results", "Store"]

"""Reads and writes a sweep's folder, whose results are Parquet files."""

from cate_sweep.store.results import Results
from cate_sweep.store.writer import Store

__all__ = ["Results", "Store"]

"""Statistics, tables and figures. Reads only the store."""

from cate_sweep.report.page import write_report
from cate_sweep.report.summary import Summary, summarize

__all__ = ["Summary", "summarize", "write_report"]

"""Turns stored results into statistics, tables and figures. It needs neither the data nor any method's code."""

from cate_sweep.report.page import write_report
from cate_sweep.report.summary import Summary, summarize

__all__ = ["Summary", "summarize", "write_report"]

"""Datasets on disk become a Corpus. MNE and SciPy are imported only to read a file that is not in the cache."""

from cate_sweep.data.corpus import Corpus, Signal
from cate_sweep.data.loading import BUILT_IN, load, read_unlabelled
from cate_sweep.data.simulator import demo_root, simulate

__all__ = ["BUILT_IN", "Corpus", "Signal", "demo_root", "load", "read_unlabelled", "simulate"]

"""Reads datasets into recordings, or into features where that is all they hold.

`registry` names every dataset. MNE and SciPy are imported only to read a file that is not in the cache.
"""

from cate_sweep.data.corpus import Corpus, Signal
from cate_sweep.data.dataset import Dataset
from cate_sweep.data.recording import Recording
from cate_sweep.data.registry import BUILT_IN
from cate_sweep.data.simulator import demo_root, simulate

__all__ = ["BUILT_IN", "Corpus", "Dataset", "Recording", "Signal", "demo_root", "simulate"]

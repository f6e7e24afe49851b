"""Turns recordings into the windows, features and scaled samples that a model reads."""

from cate_sweep.preprocessing.loading import CorpusLoader, load
from cate_sweep.preprocessing.parameters import Preprocessing

__all__ = ["CorpusLoader", "Preprocessing", "load"]

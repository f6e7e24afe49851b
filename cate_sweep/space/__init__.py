"""Reads a YAML file into a validated search space."""

from cate_sweep.space.loading import load_space
from cate_sweep.space.space import Space, Task

__all__ = ["Space", "Task", "load_space"]

"""Turns a search space into trials: configs, splits, stage runs and their ids. Nothing here trains."""

"""Turns a search space into trials, and into the stage runs that those trials share."""

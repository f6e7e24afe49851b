"""Exports one trial's model from a sweep, and labels new EEG with it."""

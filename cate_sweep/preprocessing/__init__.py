"""Turns recordings into the windows, features and scaled samples that a model reads."""

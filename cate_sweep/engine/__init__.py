"""Trains a pack of models of any method. Knows no EEG and no Ray."""

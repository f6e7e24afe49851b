"""Trains a pack of models of any method. It knows nothing of EEG or of Ray."""

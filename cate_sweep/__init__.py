"""Hyperparameter and ablation sweeps of EEG decoders."""

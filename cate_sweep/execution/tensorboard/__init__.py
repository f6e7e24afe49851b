"""Writes curves and hyperparameters for TensorBoard. Only this folder touches tensorboardX."""

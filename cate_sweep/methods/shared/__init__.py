"""Layers, losses and base classes that several methods use. Nothing here imports a method."""

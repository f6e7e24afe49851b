"""Random changes to a batch of signals, shaped (batch, channels, times). Each sample gets its own."""

import torch
from torch import Tensor


def shift_in_time(x: Tensor, most: Tensor) -> Tensor:
    """Moves each signal by a whole number of time points, from `-most` to `most`, and fills the gap with zeros."""
    shifts = (torch.rand(x.shape[0], 1, 1, device=x.device) * (2 * most + 1)).floor() - most
    origins = torch.arange(x.shape[-1], device=x.device) - shifts.long()
    inside = origins.clamp(0, x.shape[-1] - 1)
    return x.gather(-1, inside.expand(x.shape)) * (origins == inside)


def drop_channels(x: Tensor, probability: Tensor) -> Tensor:
    """Sets each channel to zero with this probability. The others are not scaled up."""
    return x * (torch.rand(*x.shape[:2], 1, device=x.device) >= probability)


def add_noise(x: Tensor, deviation: Tensor) -> Tensor:
    """Adds white Gaussian noise of this standard deviation."""
    return x + deviation * torch.randn_like(x)


def recombine(x: Tensor, y: Tensor, n_classes: int, segments: int) -> tuple[Tensor, Tensor]:
    """Returns as many new clips as there are real ones, and their labels, as EEG-TransNet makes them.

    Each segment of a new clip is copied from the same place in a random real clip of its class.
    """
    n = x.shape[0]
    labels = (y[0] + torch.arange(n, device=y.device)) % n_classes  # the classes take turns, from a random one
    # Shapes must stay fixed, so a class with fewer than two clips is replaced by a real clip's class, not skipped.
    labels = torch.where((labels[:, None] == y).sum(1) >= 2, labels, y)
    priorities = torch.rand(segments, n, n, device=x.device)
    donors = torch.where(labels[:, None] == y, priorities, -1).argmax(-1)
    pieces = [piece.index_select(0, donors[place]) for place, piece in enumerate(x.tensor_split(segments, -1))]
    return torch.cat(pieces, -1), labels

"""EEG-TransNet's augmentation: new clips from the segments of real ones."""

import torch
from torch import Tensor


def recombine(x: Tensor, y: Tensor, n_classes: int, segments: int) -> tuple[Tensor, Tensor]:
    """Returns as many new clips as there are real ones, and their labels.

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

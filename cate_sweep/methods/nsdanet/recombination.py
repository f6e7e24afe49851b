"""EEG-TransNet's augmentation: new clips from the segments of real ones."""

import torch
from torch import Tensor


def recombine(x: Tensor, y: Tensor, n_classes: int, segments: int) -> tuple[Tensor, Tensor]:
    """As many new clips as real ones, and their labels. Each segment keeps its place, and is from that class."""
    n = x.shape[0]
    labels = (y[0] + torch.arange(n, device=y.device)) % n_classes  # the classes take turns, from a random one
    # A step's shapes are fixed, so a class with too few clips cannot skip its turn: a real clip's class takes it.
    labels = torch.where((labels[:, None] == y).sum(1) >= 2, labels, y)
    lots = torch.rand(segments, n, n, device=x.device)
    donors = torch.where(labels[:, None] == y, lots, -1).argmax(-1)
    pieces = [piece.index_select(0, donors[place]) for place, piece in enumerate(x.tensor_split(segments, -1))]
    return torch.cat(pieces, -1), labels

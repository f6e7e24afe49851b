"""Identifies the weights that a user's model starts from without drawing them, such as pretrained ones."""

import numpy as np
from torch import Tensor

from cate_sweep.engine.model import Shape
from cate_sweep.engine.module_state import attributes, is_storable, to_array
from cate_sweep.engine.stage import Stage
from cate_sweep.engine.tracing import muted
from cate_sweep.hashing import digest

_CHANCE = 0.01  # If two seeds give equal values in at most this share of a tensor, that counts as chance.


class PretrainedWeights:
    """Finds such weights by building a model from two seeds, so it needs to know neither their file nor its format.

    It lasts for one plan, since a file of weights may change between two runs in one process.
    """

    def __init__(self) -> None:
        self._hashes: dict[tuple, str | None] = {}

    def hash_of(self, stage: Stage, shape: Shape) -> str | None:
        """Returns a hash of the values in a new model's tensors that do not depend on the seed."""
        key = stage.model, digest(stage.settings), shape
        if key not in self._hashes:
            self._hashes[key] = _hash(stage, shape)
        return self._hashes[key]


def _hash(stage: Stage, shape: Shape) -> str | None:
    """Builds the model from two seeds, and returns a hash of the values that both share, or None if building fails."""
    try:
        with muted():
            first, second = (attributes(stage.construct(shape, seed)) for seed in (0, 1))
    except Exception:  # the probe will meet the same error, and report it with its place
        return None
    hashes = {}
    for name, tensor in first.items():
        if isinstance(tensor, Tensor) and is_storable(tensor) and tensor.numel() and name in second:
            values, others = to_array(tensor), to_array(second[name])
            if values.shape == others.shape and (is_fixed := values == others).mean() > _CHANCE:
                hashes[name] = digest(np.where(is_fixed, values, 0))
    if copied := stage.copied_parts(shape):  # rows from when these were shared between folds must not be reused
        return digest(hashes, copied)
    return digest(hashes)

"""Which rows each step sees, and fetching them on the device."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cate_sweep.engine.pack import Samples
from cate_sweep.engine.stage import Stage


def steps_per_epoch(stage: Stage, domains: Sequence[int]) -> int:
    """Returns the number of batches in an epoch over domains of these sizes."""
    if stage.by_domain:
        return math.ceil(sum(domains) / (stage.batch_size * len(domains)))
    return math.ceil(_rows_per_epoch(stage, sum(domains)) / stage.batch_size)


def epoch_order(stage: Stage, domains: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """Returns the rows of an epoch, one batch after another."""
    if not stage.by_domain:
        return rng.permutation(sum(domains))[: _rows_per_epoch(stage, sum(domains))]
    count = steps_per_epoch(stage, domains) * stage.batch_size
    starts = np.cumsum([0, *domains[:-1]])
    rows = [start + shuffled(size, count, rng) for start, size in zip(starts, domains, strict=True)]
    return np.reshape(rows, (len(domains), -1, stage.batch_size)).swapaxes(0, 1).ravel()


def shuffled(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draws `count` numbers below `size`, and repeats none until all have been drawn."""
    return np.concatenate([rng.permutation(size) for _ in range(math.ceil(count / size))])[:count]


def _rows_per_epoch(stage: Stage, size: int) -> int:
    """Returns how many of `size` rows an epoch uses. A last batch of one is dropped, since BatchNorm needs two."""
    return size - 1 if size > 1 and size % stage.batch_size == 1 else size


class DeviceSamples:
    """The samples of a stack's members. Indexing with rows gives a contiguous batch of shape (members, rows, ...).

    Arrays are copied to the device, once even where members share them. Lazy samples stay where they are.
    """

    def __init__(self, arrays: Sequence[Samples], device: torch.device, dtype: torch.dtype) -> None:
        self._distinct = list({id(array): array for array in arrays}.values())
        places = {id(array): place for place, array in enumerate(self._distinct)}
        self._owners = torch.tensor([places[id(array)] for array in arrays], device=device)
        self._starts = self._owners[:, None] * len(self)
        self._device, self._dtype = device, dtype
        self._values = self._copied() if all(isinstance(array, np.ndarray) for array in arrays) else None

    def __len__(self) -> int:
        return len(self._distinct[0])

    def __getitem__(self, rows: Tensor) -> Tensor:
        if self._values is None:
            indices = rows.numpy(force=True)
            batches = self._on_device(np.stack([array[indices] for array in self._distinct]))
            return batches if len(batches) == len(self._owners) else batches.index_select(0, self._owners)
        return self._values.index_select(0, (self._starts + rows).flatten()).unflatten(0, (len(self._owners), -1))

    def _copied(self) -> Tensor:
        """Returns the distinct arrays one after another, without ever holding them twice on the device."""
        first = self._distinct[0]
        if len(self._distinct) == 1:
            return self._on_device(first)
        values = torch.empty(len(self._distinct) * len(self), *first.shape[1:], dtype=self._dtype, device=self._device)
        for part, array in zip(values.split(len(self)), self._distinct, strict=True):
            part.copy_(self._on_device(array))
        return values

    def _on_device(self, array: Samples) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray(array), dtype=self._dtype, device=self._device)

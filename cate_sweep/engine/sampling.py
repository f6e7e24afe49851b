"""Which rows each step sees, and fetching them on the device."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cate_sweep.engine.model import Stage


def steps_per_epoch(stage: Stage, domains: Sequence[int]) -> int:
    if stage.by_domain:
        return math.ceil(sum(domains) / (stage.batch_size * len(domains)))
    return math.ceil(_rows_per_epoch(stage, sum(domains)) / stage.batch_size)


def epoch_order(stage: Stage, domains: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """An epoch's rows, batch after batch."""
    if not stage.by_domain:
        return rng.permutation(sum(domains))[: _rows_per_epoch(stage, sum(domains))]
    count = steps_per_epoch(stage, domains) * stage.batch_size
    starts = np.cumsum([0, *domains[:-1]])
    rows = [start + shuffled(size, count, rng) for start, size in zip(starts, domains, strict=True)]
    return np.reshape(rows, (len(domains), -1, stage.batch_size)).swapaxes(0, 1).ravel()


def shuffled(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows of `size`, none again until all have been drawn."""
    return np.concatenate([rng.permutation(size) for _ in range(math.ceil(count / size))])[:count]


def _rows_per_epoch(stage: Stage, size: int) -> int:
    """A last batch of one sample is left out: batch statistics and contrasts need two."""
    return size - 1 if size > 1 and size % stage.batch_size == 1 else size


class Rows:
    """One array for each model of a stack, held once where models share it."""

    def __init__(self, arrays: Sequence[np.ndarray], stacked: bool, device: str, dtype: torch.dtype) -> None:
        distinct = {id(array): array for array in arrays}
        tensors = [torch.as_tensor(array, dtype=dtype, device=device) for array in distinct.values()]
        self._values = torch.cat(tensors) if len(tensors) > 1 else tensors[0]
        self._size = len(arrays[0])
        starts = {key: place * self._size for place, key in enumerate(distinct)}
        self._starts = torch.tensor([[starts[id(array)]] for array in arrays], device=device) if stacked else None

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self._values.index_select(0, rows) if self._starts is None else self._values[self._starts + rows]

    def chunks(self, size: int) -> tuple[Tensor, ...]:
        return torch.arange(self._size, device=self._values.device).split(size)

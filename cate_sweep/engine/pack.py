"""What the engine is given for each member of a pack, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from cate_sweep.engine.model import Shape
from cate_sweep.engine.stage import Stage

Arrays = dict[str, np.ndarray]
ComputeDtype = Literal["bfloat16", "float32", "float64"]

_EMBEDDED_SAMPLES = 200


class LazySamples(Protocol):
    """Samples that are too large to copy. The engine reads them one batch at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


Samples = np.ndarray | LazySamples


@dataclass(frozen=True, eq=False)
class Data:
    """All the data that a stage may see. Test labels are never part of it."""

    shape: Shape
    x: Samples
    y: np.ndarray
    domains: tuple[int, ...]  # the number of rows of `x` in each domain, in order
    other: Samples | None = None  # unlabelled samples for `Batch.other`
    validation: tuple[Samples, np.ndarray] | None = None  # samples and labels
    test: Samples | None = None
    keep_best: bool = False  # end with the weights of the best epoch on validation, not those of the last
    # Maps labels and probabilities to the validation score. None means accuracy.
    score: Callable[[np.ndarray, np.ndarray], float] | None = None


@dataclass(frozen=True)
class Member:
    """One model of a pack. Members differ only in their rates, knobs, first weights and the values in their data."""

    stage: Stage
    data: Data
    inherited: Arrays | None = None  # the weights of the stage before
    checkpoint: Arrays | None = None
    embed: bool = True  # return the features of some test samples
    keep_weights: bool = True  # return the trained weights

    @property
    def keeps_earlier_weights(self) -> bool:
        """Whether it may report an earlier epoch than its stack's last. After an early stop, a stack trains on."""
        return self.data.keep_best or self.stage.patience is not None


@dataclass(frozen=True)
class Options:
    """How a pack's steps are run. Of these, `stacked`, `compiled`, `width` and `recorded` change only rounding."""

    device: str = "cpu"
    compute_dtype: ComputeDtype = "float32"
    stacked: bool = False  # train many members in one step under `vmap`, rather than one after another
    compiled: bool = False
    width: int = 1024  # the most members of one stack
    recorded: bool = False  # replay steps as CUDA graphs
    draws_on_cpu: bool = False  # slow, but gives a GPU the CPU's random numbers, so that the two can be compared
    plain: bool = False  # train the real module with `torch.optim`, neither stacked, compiled nor recorded


@dataclass(frozen=True)
class Outcome:
    """What training one member produced."""

    weights: Arrays | None
    history: Arrays  # each metric's value in each epoch, up to its last or the first whose loss was not finite
    epoch: int  # the epoch that the weights are from, counted from 1
    compiled: bool
    stack_size: int | None  # None if it was not trained under `vmap`
    predictions: np.ndarray | None = None  # (epochs, test samples): the class predicted after each epoch
    probabilities: np.ndarray | None = None  # (test samples, classes), from the weights
    embeddings: np.ndarray | None = None  # the features of the test samples that `embedded_rows` names
    validation_probabilities: np.ndarray | None = None  # (validation samples, classes), after that epoch
    adapts_to_test: bool = False  # whether an estimator's prediction for a test sample depended on the others
    error: str | None = None  # the traceback of an estimator whose fit raised; all else is then empty


def embedded_rows(n_test: int) -> np.ndarray:
    """Returns the evenly spaced test samples whose features are kept."""
    return np.linspace(0, n_test - 1, min(n_test, _EMBEDDED_SAMPLES)).round().astype(int)

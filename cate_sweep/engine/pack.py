"""What goes into the engine, and what comes out."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cate_sweep.engine.model import Shape, Stage

Arrays = dict[str, np.ndarray]
ComputeDtype = Literal["bfloat16", "float32", "float64"]


@dataclass(frozen=True, eq=False)
class Data:
    """All that a stage may see. Test labels have no place here."""

    shape: Shape
    x: np.ndarray
    y: np.ndarray
    domains: tuple[int, ...]  # how many rows of `x` each has, in order
    other: np.ndarray | None = None
    validation: tuple[np.ndarray, np.ndarray] | None = None
    test: np.ndarray | None = None
    keep_best: bool = False  # end with the weights of the best epoch on validation, not the last


@dataclass(frozen=True)
class Member:
    """One model of a pack. Members differ only in rates, knobs, first weights, and the values in their data."""

    stage: Stage
    data: Data
    inherited: Arrays | None = None
    checkpoint: Arrays | None = None
    embed: bool = True  # also return the features of some test samples


@dataclass(frozen=True)
class Options:
    device: str = "cpu"
    compute_dtype: ComputeDtype = "float32"
    stacked: bool = False  # many members in one step, under `vmap`; or else one after another
    compiled: bool = False
    width: int = 1024  # the most members of one stack


@dataclass(frozen=True)
class Outcome:
    weights: Arrays
    history: Arrays  # figure -> its value in each epoch, up to the first whose loss was not finite
    epoch: int  # that the weights are from, counted from 1
    compiled: bool
    predictions: np.ndarray | None = None  # (epochs, test samples): the class predicted after each epoch
    probabilities: np.ndarray | None = None  # (test samples, classes), from the weights
    embeddings: np.ndarray | None = None  # of the test samples that `embedded_rows` names


def embedded_rows(n_test: int) -> np.ndarray:
    return np.linspace(0, n_test - 1, min(n_test, 200)).round().astype(int)

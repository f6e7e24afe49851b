"""Each member's metrics epoch by epoch, and what follows from them: its learning rate and its best epoch."""

from collections.abc import Sequence

import numpy as np

from cate_sweep.engine.model import Stage
from cate_sweep.engine.pack import Arrays

_PLATEAU_THRESHOLD, _SMALLEST_LR_CHANGE = 1e-4, 1e-8  # the defaults of ReduceLROnPlateau


class History:
    """The record of a stack's training. Each array has a first axis of members."""

    def __init__(self, stages: Sequence[Stage], metrics: Sequence[str]) -> None:
        size = len(stages)
        self.lr = np.array([stage.lr for stage in stages], float)
        self.best_epoch = np.zeros(size, int)
        self._metrics = {name: np.full((size, stages[0].epochs), np.nan) for name in [*metrics, "lr"]}
        self._epochs = np.zeros(size, int)
        self._best_score = np.full(size, -np.inf)
        self._lowest_loss = np.full(size, np.inf)
        self._stale_epochs = np.zeros(size, int)
        self._patience = np.array([np.inf if s.plateau_patience is None else s.plateau_patience for s in stages])
        self._factor = np.array([stage.plateau_factor for stage in stages])

    @property
    def epochs(self) -> int:
        """The number of epochs that are done."""
        return int(self._epochs[0])

    @property
    def state(self) -> Arrays:
        """The arrays that a checkpoint must hold. They are changed in place."""
        return {
            "epochs": self._epochs,
            "lr": self.lr,
            "best_epoch": self.best_epoch,
            "best_score": self._best_score,
            "lowest_loss": self._lowest_loss,
            "stale_epochs": self._stale_epochs,
            **{f"metrics/{name}": values for name, values in self._metrics.items()},
        }

    def add_epoch(self, metrics: Arrays) -> None:
        """Records an epoch's metrics, and lowers the learning rate of each member whose loss has stopped falling."""
        for name, values in (metrics | {"lr": self.lr}).items():
            self._metrics[name][:, self.epochs] = values
        self._epochs += 1
        self._reduce_lr_on_plateau(metrics["loss"])

    def update_best(self, scores: np.ndarray) -> np.ndarray:
        """Takes the newest epoch's scores, and returns which members did better than ever. The first best wins."""
        better = (scores > self._best_score) | (self.best_epoch == 0)
        np.fmax(self._best_score, scores, out=self._best_score)
        self.best_epoch[better] = self.epochs
        return better

    def of_member(self, place: int) -> Arrays:
        """Returns one member's metrics, up to the first epoch whose loss was not finite."""
        length = 1 + int(np.isfinite(self._metrics["loss"][place, :-1]).cumprod().sum())
        return {name: values[place, :length] for name, values in self._metrics.items()}

    def _reduce_lr_on_plateau(self, loss: np.ndarray) -> None:
        better = loss < self._lowest_loss * (1 - _PLATEAU_THRESHOLD)
        self._lowest_loss[better] = loss[better]
        self._stale_epochs[:] = np.where(better, 0, self._stale_epochs + 1)
        due = self._stale_epochs > self._patience
        self._stale_epochs[due] = 0
        lowered = self.lr * self._factor
        np.copyto(self.lr, lowered, where=due & (self.lr - lowered > _SMALLEST_LR_CHANGE))

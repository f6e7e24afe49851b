"""Each member's metrics by epoch, which decide its learning rate, its best epoch and when it stops early."""

from collections.abc import Sequence

import numpy as np

from cate_sweep.engine.pack import Arrays
from cate_sweep.engine.stage import Stage

_PLATEAU_THRESHOLD, _SMALLEST_LR_CHANGE = 1e-4, 1e-8  # the defaults of ReduceLROnPlateau


class History:
    """The record of a stack's training. Each array has a first axis of members."""

    def __init__(self, stages: Sequence[Stage], metrics: Sequence[str]) -> None:
        size = len(stages)
        self._lr = np.array([stage.lr for stage in stages], float)  # The rate before the cosine schedule is applied.
        self._is_cosine = np.array([stage.schedule == "cosine" for stage in stages])
        self._n_epochs = stages[0].epochs
        self.best_epoch = np.zeros(size, int)
        self._metrics = {name: np.full((size, stages[0].epochs), np.nan) for name in [*metrics, "lr"]}
        self._epochs = np.zeros(size, int)
        self._best_score = np.full(size, -np.inf)
        self._improved_at = np.zeros(size, int)
        self._stopped_at = np.zeros(size, int)  # 0 while the member has not stopped early
        self._patience = np.array([stage.patience or np.inf for stage in stages])
        self._lowest_loss = np.full(size, np.inf)
        self._stale_epochs = np.zeros(size, int)
        self._plateau = np.array([np.inf if s.plateau_patience is None else s.plateau_patience for s in stages])
        self._factor = np.array([stage.plateau_factor for stage in stages])

    @property
    def epochs(self) -> int:
        """The number of epochs that are done."""
        return int(self._epochs[0])

    @property
    def lr(self) -> np.ndarray:
        """Each member's learning rate in the next epoch."""
        return self._lr * np.where(self._is_cosine, (1 + np.cos(np.pi * self.epochs / self._n_epochs)) / 2, 1)

    @property
    def is_training(self) -> bool:
        """Whether some member has neither stopped early nor diverged."""
        if self.epochs == 0:
            return True
        return bool(((self._stopped_at == 0) & np.isfinite(self._metrics["loss"][:, self.epochs - 1])).any())

    @property
    def state(self) -> Arrays:
        """The arrays that a checkpoint must hold. They are changed in place."""
        return {
            "epochs": self._epochs,
            "lr": self._lr,
            "best_epoch": self.best_epoch,
            "best_score": self._best_score,
            "improved_at": self._improved_at,
            "stopped_at": self._stopped_at,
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

    def choose_epoch(self, scores: np.ndarray | None, keep_best: bool) -> np.ndarray:
        """Takes the newest epoch's validation scores, and returns the members that now report that epoch.

        If `keep_best`, the first best epoch wins. A member whose patience has run out reports no later one.
        """
        chosen = running = self._stopped_at == 0
        if scores is not None:
            better = running & ((scores > self._best_score) | (self.epochs == 1))
            np.fmax(self._best_score, scores, out=self._best_score)
            self._improved_at[better] = self.epochs
            self._stopped_at[running & (self.epochs - self._improved_at >= self._patience)] = self.epochs
            chosen = better if keep_best else running
        self.best_epoch[chosen] = self.epochs
        return np.flatnonzero(chosen)

    def last_epoch(self, place: int) -> int:
        """Returns the epoch at which a member stopped early, or else its stage's last."""
        return int(self._stopped_at[place]) or self._n_epochs

    def of_member(self, place: int) -> Arrays:
        """Returns one member's metrics, up to its last epoch or to the first whose loss was not finite."""
        length = 1 + int(np.isfinite(self._metrics["loss"][place, : self.last_epoch(place) - 1]).cumprod().sum())
        return {name: values[place, :length] for name, values in self._metrics.items()}

    def _reduce_lr_on_plateau(self, loss: np.ndarray) -> None:
        """Does what `ReduceLROnPlateau.step` does, for each member that has a `plateau_patience`."""
        better = loss < self._lowest_loss * (1 - _PLATEAU_THRESHOLD)
        self._lowest_loss[better] = loss[better]
        self._stale_epochs[:] = np.where(better, 0, self._stale_epochs + 1)
        due = self._stale_epochs > self._plateau
        self._stale_epochs[due] = 0
        lowered = self._lr * self._factor
        np.copyto(self._lr, lowered, where=due & (self._lr - lowered > _SMALLEST_LR_CHANGE))

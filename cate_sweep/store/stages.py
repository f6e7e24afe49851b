"""Trained stages and checkpoints of unfinished ones. All can be computed again, so a damaged one is dropped."""

import logging
import zipfile
from pathlib import Path

import numpy as np

from cate_sweep.files import atomic

log = logging.getLogger(__name__)


class ArrayFiles:
    """A folder of named arrays by id, as `.npz` files: those have checksums, and hold no code."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __contains__(self, id: str) -> bool:
        return self._path(id).exists()

    def read(self, id: str, prefix: str = "") -> dict[str, np.ndarray] | None:
        """The arrays whose names have the prefix, without it."""
        path = self._path(id)
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
        except FileNotFoundError:
            return None
        except (zipfile.BadZipFile, ValueError, EOFError, OSError, NotImplementedError, RuntimeError):
            log.warning("%s is damaged. What it held will be trained again.", path)
            path.unlink()
            return None

    def write(self, id: str, arrays: dict[str, np.ndarray]) -> None:
        with atomic(self._path(id)) as draft:
            np.savez(draft, allow_pickle=False, **arrays)

    def discard(self, id: str) -> None:
        self._path(id).unlink(missing_ok=True)

    def _path(self, id: str) -> Path:
        return self._folder / f"{id}.npz"


class Stages(ArrayFiles):
    def __init__(self, sweep: Path) -> None:
        super().__init__(sweep / "stages")

    def save(self, id: str, weights: dict[str, np.ndarray], history: dict[str, np.ndarray]) -> None:
        groups = {"weights": weights, "history": history}
        self.write(id, {f"{group}/{name}": array for group in groups for name, array in groups[group].items()})

    def weights(self, id: str) -> dict[str, np.ndarray] | None:
        return self.read(id, "weights/")

    def history(self, id: str) -> dict[str, np.ndarray] | None:
        """None unless the whole stage is sound."""
        return None if self.weights(id) is None else self.read(id, "history/")

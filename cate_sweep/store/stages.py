"""Trained stages and checkpoints of unfinished ones. All can be computed again, so a damaged one is dropped."""

import hashlib
import logging
from pathlib import Path

import numpy as np

from cate_sweep.files import atomic

log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]

_SEAL = "seal"


class _ArrayFiles:
    """A folder of named arrays by id, as `.npz` files, which hold no code."""

    def __init__(self, folder: Path, edition: bytes = b"") -> None:
        self._folder, self._edition = folder, edition

    def __contains__(self, id: str) -> bool:
        return self.path(id).exists()

    def read(self, id: str, prefix: str = "") -> Arrays | None:
        """The arrays whose names have the prefix, without it. None unless the whole file is sound."""
        try:
            with self.path(id).open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
                arrays = dict(stored)
            if arrays.pop(_SEAL) == self._seal(id, arrays):
                return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
        except FileNotFoundError:
            return None
        except (PermissionError, MemoryError):
            raise
        except Exception:  # damage shows as almost any error
            pass
        log.warning("%s is damaged or out of date. What it held will be trained again.", self.path(id))
        self.discard(id)
        return None

    def write(self, id: str, arrays: Arrays) -> None:
        with atomic(self.path(id)) as draft:
            np.savez(draft, allow_pickle=False, **arrays, **{_SEAL: self._seal(id, arrays)})

    def discard(self, id: str) -> None:
        self.path(id).unlink(missing_ok=True)

    def path(self, id: str) -> Path:
        return self._folder / f"{id}.npz"

    def _seal(self, id: str, arrays: Arrays) -> np.str_:
        """A zip file's own checksums would miss a lost entry, or a file under another's name."""
        digest = hashlib.sha256(self._edition + id.encode())
        for name, array in arrays.items():
            digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return np.str_(digest.hexdigest())


class Checkpoints(_ArrayFiles):
    """They hold the engine's inner state, so only the engine that wrote one may go on from it."""

    def __init__(self, sweep: Path) -> None:
        sources = sorted(Path(__file__).parents[1].glob("engine/*.py"))
        super().__init__(sweep / "checkpoints", b"".join(map(Path.read_bytes, sources)))


class Stages(_ArrayFiles):
    def __init__(self, sweep: Path) -> None:
        super().__init__(sweep / "stages")

    def save(self, id: str, weights: Arrays, history: Arrays) -> None:
        groups = {"weights": weights, "history": history}
        self.write(id, {f"{group}/{name}": array for group in groups for name, array in groups[group].items()})

    def weights(self, id: str) -> Arrays | None:
        return self.read(id, "weights/")

    def history(self, id: str) -> Arrays | None:
        return self.read(id, "history/")

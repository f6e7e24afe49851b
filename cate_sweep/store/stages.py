"""Stores the weights and checkpoints of stage runs. They can be trained again, so a damaged file is deleted."""

import hashlib
import logging
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from cate_sweep import engine
from cate_sweep.files import atomic

log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]

_SEAL = "seal"


class _ArrayFiles:
    """A folder with one `.npz` file of named arrays for each id. Reading such a file runs no code.

    A file is accepted only under the `edition` that wrote it.
    """

    def __init__(self, folder: Path, edition: bytes = b"") -> None:
        self._folder, self._edition = folder, edition

    def __contains__(self, id: str) -> bool:
        return self.path(id).exists()

    def read(self, id: str, prefix: str = "") -> Arrays | None:
        """Returns the arrays whose names have the prefix, without it, or None if the file is missing or damaged.

        A file that is damaged or of another edition is deleted, with a warning.
        """
        try:
            with self.path(id).open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
                arrays = dict(stored)
            if arrays.pop(_SEAL) == self._seal(id, arrays):
                return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
        except FileNotFoundError:
            return None
        except PermissionError, MemoryError:
            raise
        except Exception:  # damage shows as almost any error
            pass
        log.warning("%s is damaged or out of date. What it held will be trained again.", self.path(id))
        self.discard(id)
        return None

    def write(self, id: str, arrays: Arrays) -> None:
        """Writes the arrays atomically with their checksum, replacing any file of this id."""
        with atomic(self.path(id)) as draft:
            np.savez(draft, allow_pickle=False, **arrays, **{_SEAL: self._seal(id, arrays)})

    def discard(self, id: str) -> None:
        self.path(id).unlink(missing_ok=True)

    def path(self, id: str) -> Path:
        return self._folder / f"{id}.npz"

    def _seal(self, id: str, arrays: Arrays) -> np.str_:
        """Returns a checksum of the whole file. The zip format's own would miss a lost entry or a renamed file."""
        digest = hashlib.sha256(self._edition + id.encode())
        for name, array in arrays.items():
            digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return np.str_(digest.hexdigest())


class Checkpoints(_ArrayFiles):
    """The state of unfinished stage runs. It is internal to the engine, so any edit to the engine outdates it."""

    def __init__(self, sweep: Path) -> None:
        sources = sorted(Path(engine.__file__).parent.rglob("*.py"))
        super().__init__(sweep / "checkpoints", b"".join(map(Path.read_bytes, sources)))


class Stages(_ArrayFiles):
    """The weights of finished stage runs, with their history: the value of each metric in each epoch."""

    def __init__(self, sweep: Path) -> None:
        super().__init__(sweep / "stages")

    def save(self, id: str, weights: Arrays, history: Arrays) -> None:
        groups = {"weights": weights, "history": history}
        self.write(id, {f"{group}/{name}": array for group in groups for name, array in groups[group].items()})

    def weights(self, id: str) -> Arrays | None:
        """Returns a stage run's weights, or None if its file is missing or damaged."""
        return self.read(id, "weights/")

    def history(self, id: str) -> Arrays | None:
        """Returns a stage run's metrics by epoch, or None if its file is missing or damaged."""
        return self.read(id, "history/")

    def with_losses(self, losses: np.ndarray) -> Iterator[str]:
        """Yields the ids of the stored stage runs that had exactly these losses, epoch by epoch."""
        for path in sorted(self._folder.glob("*.npz")):
            with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
                if np.array_equal(stored["history/loss"], losses):
                    yield path.stem

"""What the simulated corpora share."""

import zlib
from pathlib import Path

import numpy as np

from cate_sweep.data.disk import MARKER
from cate_sweep.files import atomic


def generator(*key: object) -> np.random.Generator:
    """Returns random numbers that depend on the key alone, so that a file is the same whatever else is simulated."""
    return np.random.default_rng([zlib.crc32(str(item).encode()) for item in key])


def write_mat(path: Path, variables: dict[str, np.ndarray]) -> None:
    """Writes a MATLAB file that is marked as simulated."""
    from scipy.io import savemat

    with atomic(path) as draft:
        savemat(draft, {MARKER: 1, **variables})

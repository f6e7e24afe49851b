"""The global random generators of PyTorch, NumPy and Python, from which a user's code may draw."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_generators(seed: int, device: str = "cpu") -> None:
    """Seeds all three generators, and the GPU's if that is the device."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)
    if device == "cuda":
        torch.cuda.manual_seed(seed)


def generator_states() -> list[object]:
    """Returns a value that changes whenever a number is drawn on the CPU."""
    numpy_state = [np.asarray(part).tobytes() for part in np.random.get_state()]
    return [torch.get_rng_state().numpy().tobytes(), numpy_state, random.getstate()]


@contextmanager
def preserved_generators(device: str = "cpu") -> Iterator[None]:
    """Puts the generators back as they were after the block, since this may be the user's own process."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng(devices=[torch.cuda.current_device()] if device == "cuda" else []):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)

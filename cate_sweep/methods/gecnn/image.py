"""Turns the electrodes' values into an image of the scalp, seen from above."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from cate_sweep.data.channels import standard_montage
from cate_sweep.engine.model import Shape
from cate_sweep.errors import InputError

_STAND_INS = {"CB1": "POO9", "CB2": "POO10"}  # SEED's cap has these two outside O1 and O2


@cache
def _sites() -> dict[str, np.ndarray]:
    """Returns each 10-5 site as (right, front), at a distance from the centre that is its angle from the vertex."""
    positions = {name.upper(): xyz for name, xyz in standard_montage().get_positions()["ch_pos"].items()}
    centre = np.mean([positions[name] for name in ("FPZ", "T7", "T8", "OZ")], axis=0)
    right, front, up = (np.array(list(positions.values())) - centre).T
    radius = np.hypot(right, front)
    flat = np.stack([right, front]) * np.arctan2(radius, up) / radius
    sites = dict(zip(positions, flat.T, strict=True))
    return sites | {name: sites[stand_in] for name, stand_in in _STAND_INS.items()}


def positions_of(ch_names: Sequence[str]) -> np.ndarray:
    """Returns the channels' places in a square from -1 to 1. A bipolar channel lies between its two electrodes.

    Raises `InputError` for a name that is not in the 10-5 system.
    """
    sites = _sites()
    if unknown := [name for name in ch_names if not sites.keys() >= set(name.split("-"))]:
        raise InputError(
            f"it draws the electrodes on the scalp, but '{unknown[0]}' is no site of the 10-5 system. "
            "Give the channels such names, or list only those that have one under 'channels'."
        )
    positions = np.array([np.mean([sites[site] for site in name.split("-")], axis=0) for name in ch_names])
    return positions / np.abs(positions).max()


class ScalpImage(nn.Module):
    """Makes each pixel a mean of the electrodes, weighted by a Gaussian of their distance from it.

    In training, every electrode is moved at random, once for each batch.
    """

    electrodes: Tensor
    pixels: Tensor

    def __init__(self, shape: Shape, size: int) -> None:
        super().__init__()
        ch_names = shape.ch_names or list(_sites())[: shape.sample[0]]  # only made-up samples have no names
        electrodes = torch.from_numpy(positions_of(ch_names))
        axis = torch.linspace(-1, 1, size, dtype=torch.float64)
        spacing = _spacing(electrodes)
        self.register_buffer("electrodes", electrodes / spacing)
        self.register_buffer("pixels", torch.cartesian_prod(axis, axis) / spacing)
        self.size = size

    def forward(self, x: Tensor, noise: Tensor) -> Tensor:
        """Turns (batch, channels, bands) into (batch, bands, size, size). `noise` is in units of the spacing."""
        electrodes = self.electrodes
        if self.training:
            electrodes = electrodes + noise * torch.randn_like(electrodes)
        squared_distances = (electrodes[:, None] - self.pixels).square().sum(-1)
        exponents = -2 * squared_distances  # of a Gaussian whose standard deviation is half the spacing
        # Far electrodes get a weight of 1e-13 rather than a denormal number, which a CPU multiplies slowly.
        weights = (exponents - exponents.amax(0)).clamp(min=-30).softmax(0)
        return (x.mT @ weights).unflatten(-1, (self.size, self.size))


def _spacing(electrodes: Tensor) -> float:
    """Returns the mean distance from an electrode to the nearest one at another place, up to the image's width."""
    distances = (electrodes[:, None] - electrodes).norm(dim=-1)
    return distances.where(distances > 0, 2).amin(1).mean().item()

"""The options of a stage that act inside its step: augmentation, class weights and label smoothing."""

from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cate_sweep.engine.augmentation import add_noise, drop_channels, recombine, shift_in_time

_PERTURBATIONS = {"time_shift": shift_in_time, "channel_dropout": drop_channels, "input_noise": add_noise}
RATES = *_PERTURBATIONS, "label_smoothing"  # the fields of a stage that it holds as buffers


class Regularizer(nn.Module):
    """The part of a model that holds those options. They are buffers, so they may differ within a pack.

    A model has one only if its stage sets such an option, so the others' steps have nothing more to compute.
    """

    class_weights: Tensor
    label_smoothing: Tensor

    def __init__(self, n_classes: int, n_domains: int, sfreq: float | None, segments: int | None) -> None:
        super().__init__()
        self.n_classes, self.n_domains, self.sfreq, self.segments = n_classes, n_domains, sfreq, segments
        self.rates: tuple[str, ...] = ()

    def set_rates(self, rates: Mapping[str, float]) -> None:
        """Stores the stage's non-zero `RATES` as buffers. The time shift is converted from seconds to time points."""
        self.rates = tuple(rates)
        for name, rate in rates.items():
            self._hold(name, round(rate * (self.sfreq or 1)) if name == "time_shift" else rate)

    def balance(self, labels: np.ndarray | None) -> None:
        """Weights each class by the inverse of its share of the labels. Without labels, all weights are 1."""
        counts = np.ones(self.n_classes) if labels is None else np.bincount(labels, minlength=self.n_classes)
        self._hold("class_weights", counts.sum() / (self.n_classes * counts.clip(min=1)))

    def augment(self, x: Tensor, y: Tensor, other: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns a batch's samples, labels and companions after augmentation. Recombination doubles each domain's."""
        for name in self.rates:
            if name in _PERTURBATIONS:
                x = _PERTURBATIONS[name](x, getattr(self, name))
        if not self.segments:
            return x, y, other
        parts = []
        for real in zip(x.chunk(self.n_domains), y.chunk(self.n_domains), strict=True):
            parts += [real, recombine(*real, self.n_classes, self.segments)]
        return torch.cat([x for x, _ in parts]), torch.cat([y for _, y in parts]), torch.cat([other, other])

    def losses(self, logits: Tensor, y: Tensor) -> Tensor:
        """Returns each sample's loss. Their mean is `F.cross_entropy` with `weight` and `label_smoothing`."""
        shares = y if y.is_floating_point() else y[:, None] == torch.arange(self.n_classes, device=y.device)
        targets = shares = shares.to(logits.dtype)
        if "label_smoothing" in self.rates:
            targets = shares + self.label_smoothing * (1 / self.n_classes - shares)
        if hasattr(self, "class_weights"):
            targets = targets * self.class_weights / (shares * self.class_weights).sum(1).mean()
        return -(targets * F.log_softmax(logits, 1)).sum(1)

    def _hold(self, name: str, value: float | np.ndarray) -> None:
        """Registers a value as a buffer that is left out of the `state_dict`."""
        self.register_buffer(name, torch.tensor(value, dtype=torch.float64), persistent=False)

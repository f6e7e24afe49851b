"""The base of every model, and what it is given: the shape of its data, and a batch at each step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cate_sweep.engine.regularizer import Regularizer

Metrics = dict[str, Tensor]


@dataclass(frozen=True)
class Shape:
    """The sizes that a model is built for. It is the first argument of a `Model`'s constructor.

    Attributes:
        sample: The shape of one input, such as (channels, bands) or (channels, times).
        n_classes: The number of classes, or 0 in a stage without labels.
        n_domains: The number of training subjects if batches are drawn by domain, or else 1.
        sfreq: The sampling rate of raw EEG in Hz, or None for features.
        ch_names: The name of each channel, in capitals if it is an electrode of the 10-5 system.

    Example:
        self.head = nn.Linear(math.prod(shape.sample), shape.n_classes)
    """

    sample: tuple[int, ...]
    n_classes: int = 0
    n_domains: int = 1
    sfreq: float | None = None
    ch_names: tuple[str, ...] = ()


class Batch(NamedTuple):
    """What `Model.loss` is given at each step.

    Attributes:
        x: The samples, as (batch, *shape.sample).
        y: Their class indices, or zeros in a stage without labels.
        other: As many unlabelled samples of the stage's companion, or `x` if it has none.
        step: The number of steps before this one, as a float.
        progress: The share of the stage's steps that are done, from 0 to 1.

    Example:
        F.cross_entropy(self(batch.x), batch.y)
    """

    x: Tensor
    y: Tensor
    other: Tensor
    step: Tensor
    progress: Tensor


class Model(nn.Module):
    """One network, built as `Model(shape, **stage.settings)`. A classifier defines `features` and `head`.

    It may define `forward` in their place. Any code trains, but only a model that draws with `torch.rand`,
    `torch.randn`, their `_like` forms and dropout, and keeps its state in buffers, can be stacked and compiled.

    Example:
        class Mlp(Model):
            def __init__(self, shape, width):
                super().__init__()
                self.body = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape.sample), width), nn.GELU())
                self.head = nn.Linear(width, shape.n_classes)

            def features(self, x):
                return self.body(x)
    """

    head: nn.Module
    cuda_graphs = True  # set it to False to keep a GPU from trying to record this model's steps

    def features(self, x: Tensor) -> Tensor:
        """Returns what `head` turns into class scores, for a batch of samples."""
        raise NotImplementedError(f"{type(self).__name__} must define features(x) and head, or forward(x)")

    def forward(self, x: Tensor) -> Tensor:
        """Returns the class scores (logits) of a batch of samples."""
        return self.head(self.features(x))

    def loss(self, batch: Batch) -> Tensor | Metrics:
        """Returns the loss, or a dict of scalars with the loss under "loss". Each one's mean is stored every epoch."""
        return self.label_metrics(self(batch.x), batch.y)

    def label_loss(self, logits: Tensor, y: Tensor, reduction: Literal["mean", "none"] = "mean") -> Tensor:
        """Returns the cross-entropy, with the stage's `class_weight` and `label_smoothing`.

        Args:
            logits: The class scores, as (batch, classes).
            y: The class indices, or each sample's share of each class.
            reduction: "none" returns each sample's loss in place of their mean.
        """
        if not (regularizer := regularizer_of(self)):
            return F.cross_entropy(logits, y, reduction=reduction)
        losses = regularizer.losses(_full_precision(logits), y)
        return losses.mean() if reduction == "mean" else losses

    def label_metrics(self, logits: Tensor, y: Tensor) -> Metrics:
        """Returns `label_loss` under "loss", and the batch's accuracy."""
        logits = _full_precision(logits)
        return {"loss": self.label_loss(logits, y), "train_accuracy": (logits.argmax(-1) == y).to(logits.dtype).mean()}

    def inherit(self, weights: Mapping[str, Tensor]) -> None:
        """Loads the previous stage's weights before training. By default it takes those whose names it shares."""
        self.load_state_dict(weights, strict=False)

    def knob(self, name: str) -> Tensor:
        """Returns this model's value of one of the stage's knobs, as a scalar tensor."""
        return self.get_buffer(f"knob_{name}")


class Dropout(nn.Module):
    """Dropout at the rate of the knob "dropout". Unlike the rate of `nn.Dropout`, that may differ within a pack.

    Example:
        nn.Sequential(nn.Linear(64, 64), Dropout())  # with Stage(..., knobs={"dropout": 0.1})
    """

    rate: Tensor

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        return x * ((torch.rand_like(x) >= self.rate).to(x.dtype) / (1 - self.rate))


def _full_precision(logits: Tensor) -> Tensor:
    """Undoes the bfloat16 in which autocast leaves a model's outputs on the plain step."""
    return logits.float() if logits.dtype == torch.bfloat16 else logits


def has_features(model: type[Model]) -> bool:
    """Returns whether a model defines `features`. Only such a model has embeddings in the report."""
    return model.features is not Model.features


def regularizer_of(model: Model) -> Regularizer | None:
    """Returns the part of a model that holds its stage's augmentations and options of the loss, if it sets any."""
    return getattr(model, "stage_regularizer", None)


def step_metrics(model: Model, batch: Batch) -> Metrics:
    """Augments a batch as the model's stage asks, and returns its metrics, with the loss under "loss"."""
    if regularizer := regularizer_of(model):
        x, y, other = regularizer.augment(batch.x, batch.y, batch.other)
        batch = batch._replace(x=x, y=y, other=other)
    found = model.loss(batch)
    return found if isinstance(found, dict) else {"loss": found}

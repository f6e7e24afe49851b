"""What a method gives the engine: a model in ordinary PyTorch, and a stage that says how to train it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cate_sweep.engine.generators import preserved_generators, seed_generators
from cate_sweep.engine.regularizer import RATES, Regularizer
from cate_sweep.engine.sharing import copy_parts, shared_parts

Metrics = dict[str, Tensor]

_shared: dict[tuple, tuple[str, ...]] = {}  # by network and shape, the parts that its constructor does not make anew

_CHOICES = {
    "data": ("train", "source"),
    "companion": (None, "source", "test"),
    "optimizer": ("adam", "adamw", "sgd"),
    "schedule": ("constant", "cosine"),
    "class_weight": ("none", "balanced"),
}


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


@dataclass(frozen=True)
class Stage:
    """One phase of a method's training, such as pre-training or fine-tuning.

    A model sees nothing but its stage, so equal stages on equal data are trained only once.

    Args:
        name: What the stage is called in the results.
        model: The class of the network.
        epochs: The number of passes over the data.
        batch_size: The number of samples in a step, or of each domain's samples if `by_domain`.
        settings: The model's keyword arguments, as plain values. Models with other settings train in other packs.
        data: "train" for the training samples, or "source" for the task's source corpus.
        labelled: Whether the model is shown labels. By default it is on the training samples, and not on a source.
        companion: Where the unlabelled samples of `Batch.other` come from.
        by_domain: Whether a batch holds `batch_size` samples of each training subject, one subject after another.
        lr: The learning rate. This and the numbers after it may differ between the models of a pack.
        weight_decay: An L2 penalty or, for "adamw", the decay of the weights.
        clip_norm: The norm to which a larger gradient is scaled down.
        plateau_patience: The number of epochs without a lower training loss after which `lr` is lowered.
        plateau_factor: What `lr` is then multiplied by.
        knobs: Numbers that the model reads with `self.knob(name)`.
        optimizer: "adam", "adamw", or "sgd" with a momentum of 0.9.
        schedule: "cosine" lowers the learning rate after each epoch, along half a cosine that ends at 0.
        patience: The number of epochs without a better validation score after which training stops.
        class_weight: "balanced" makes each class count alike in `Model.label_loss`.
        label_smoothing: The share of each label that `Model.label_loss` spreads over all classes.
        time_shift: The most seconds by which a sample of raw EEG is moved at random.
        channel_dropout: The probability that a sample's channel is set to zero.
        input_noise: The standard deviation of the noise that is added to the samples.
        recombination: A number of segments. It doubles each batch with clips that are made of real ones' segments.

    Example:
        Stage("train", Mlp, epochs=20, batch_size=64, settings={"width": 32}, lr=1e-3)
    """

    name: str
    model: type[Model]
    epochs: int
    batch_size: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    data: Literal["train", "source"] = "train"
    labelled: bool | None = None
    companion: Literal["source", "test"] | None = None
    by_domain: bool = False
    lr: float = 1e-3
    weight_decay: float = 0.0
    clip_norm: float | None = None
    plateau_patience: int | None = None
    plateau_factor: float = 0.5
    knobs: Mapping[str, float] = field(default_factory=dict)
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    schedule: Literal["constant", "cosine"] = "constant"
    patience: int | None = None
    class_weight: Literal["none", "balanced"] = "none"
    label_smoothing: float = 0.0
    time_shift: float = 0.0
    channel_dropout: float = 0.0
    input_noise: float = 0.0
    recombination: int | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"a stage's {name} is one of {choices}, not {getattr(self, name)!r}")
        if (self.shapes_labels or self.recombination) and not self.sees_labels:
            raise ValueError("class_weight, label_smoothing and recombination need a stage with labels")
        if "<locals>" in self.model.__qualname__:  # what it closes over would be no part of the stage's identity
            raise ValueError("define the model at the top of its file, and pass it parameters through settings")
        if self.epochs < 1 or self.batch_size < 2:
            raise ValueError("a stage needs at least 1 epoch, and batches of at least 2")

    @property
    def sees_labels(self) -> bool:
        """Whether `Batch.y` holds labels."""
        return self.data == "train" if self.labelled is None else self.labelled

    @property
    def shapes_labels(self) -> bool:
        """Whether `Model.label_loss` differs from plain cross-entropy."""
        return self.class_weight == "balanced" or self.label_smoothing > 0

    @property
    def augments(self) -> bool:
        """Whether batches are changed at random before the model sees them."""
        return bool(self.time_shift or self.channel_dropout or self.input_noise or self.recombination)

    @property
    def rates(self) -> dict[str, float]:
        """The strengths of label smoothing and of the augmentations, without those that are off."""
        return {name: getattr(self, name) for name in RATES if getattr(self, name)}

    def construct(self, shape: Shape, seed: int) -> Model:
        """Returns a new model that shares no layer with any other. Its first weights follow from the seed."""
        twin = None if (key := (self.network, shape)) in _shared else self._call_constructor(shape, seed)
        model = self._call_constructor(shape, seed)
        if twin is not None:
            _shared[key] = shared_parts(model, twin)
        copy_parts(model, _shared[key])
        return model

    def copied_parts(self, shape: Shape) -> tuple[str, ...]:
        """Returns the names of the parts that `construct` has had to copy. It must have been called before."""
        return _shared[self.network, shape]

    def _call_constructor(self, shape: Shape, seed: int) -> Model:
        with preserved_generators():
            seed_generators(seed)
            return self.model(shape, **self.settings)

    def build(self, shape: Shape, seed: int) -> Model:
        """Returns a new model that is ready to train, with this stage's knobs and options."""
        model = self.construct(shape, seed)
        if self.augments or self.shapes_labels:
            n_domains = shape.n_domains if self.by_domain else 1
            model.stage_regularizer = Regularizer(shape.n_classes, n_domains, shape.sfreq, self.recombination)
        return self.set_knobs(model)

    def set_knobs(self, model: Model, labels: np.ndarray | None = None) -> Model:
        """Gives the model this stage's knobs and rates as buffers, and returns it. `labels` set the class weights."""
        if regularizer := regularizer_of(model):
            regularizer.set_rates(self.rates)
            if self.class_weight == "balanced":
                regularizer.balance(labels)
        places: list[tuple[nn.Module, str, str]] = [(model, f"knob_{knob}", knob) for knob in self.knobs]
        places += [(module, "rate", "dropout") for module in model.modules() if isinstance(module, Dropout)]
        for module, name, knob in places:
            module.register_buffer(name, torch.tensor(self.knobs[knob], dtype=torch.float64), persistent=False)
        return model

    @cached_property
    def network(self) -> tuple:
        """A key that is equal for stages whose steps compute the same, whatever their rates and knobs are."""
        settings = json.dumps(self.settings, sort_keys=True)
        batches = self.batch_size, self.by_domain, self.companion, self.recombination
        switches = self.clip_norm is not None, self.patience is not None, self.class_weight, tuple(self.rates)
        return self.model, settings, tuple(self.knobs), batches, switches

    def batch_rows(self, shape: Shape) -> int:
        """Returns the number of samples in a full batch."""
        return self.batch_size * (shape.n_domains if self.by_domain else 1)

"""A stage says how to build a model and how to train it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from cate_sweep.engine.generators import preserved_generators, seed_generators
from cate_sweep.engine.model import Dropout, Model, Shape, regularizer_of
from cate_sweep.engine.regularizer import RATES, Regularizer
from cate_sweep.engine.sharing import copy_parts, shared_parts

_shared: dict[tuple, tuple[str, ...]] = {}  # by network and shape, the parts that its constructor does not make anew

_CHOICES = {
    "data": ("train", "source"),
    "companion": (None, "source", "test"),
    "optimizer": ("adam", "adamw", "sgd"),
    "schedule": ("constant", "cosine"),
    "class_weight": ("none", "balanced"),
}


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

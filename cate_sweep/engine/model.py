"""What the engine trains: ordinary PyTorch for one model, and the stage that says how."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Metrics = dict[str, Tensor]


@dataclass(frozen=True)
class Shape:
    sample: tuple[int, ...]  # of one input, without the batch
    n_classes: int = 0  # 0 in a stage without labels
    n_domains: int = 1  # more only where batches are drawn by domain


class Batch(NamedTuple):
    x: Tensor
    y: Tensor  # class indices; zeros in a stage without labels
    other: Tensor  # as many unlabelled samples of the stage's companion; `x` where it has none
    step: Tensor  # steps taken before this one, as a float
    progress: Tensor  # the same as a share of the stage, from 0 to 1


class Model(nn.Module):
    """One network, built as `Model(shape, **stage.settings)`. A classifier defines `features` and `head`.

    Draw random numbers with `torch.rand`, `torch.randn`, their `_like` forms and dropout. Keep state in buffers,
    changed in place. Linear layers and convolutions run in the sweep's compute dtype; all else is float32.
    """

    head: nn.Module
    cuda_graphs = True  # False where a step waits for the host, as `svdvals` does

    def features(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define features(x) and head")

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

    def loss(self, batch: Batch) -> Tensor | Metrics:
        """The loss, alone or under "loss" beside other scalars, which are averaged and stored for each epoch."""
        return classification(self(batch.x), batch.y)

    def inherit(self, weights: Mapping[str, Tensor]) -> None:
        """Starts from the previous stage's weights: by default, from those with the same names."""
        self.load_state_dict(weights, strict=False)

    def knob(self, name: str) -> Tensor:
        """This model's value of one of the stage's knobs."""
        return self.get_buffer(f"knob_{name}")


class Dropout(nn.Module):
    """Dropout at the rate of the knob "dropout". Unlike `nn.Dropout`'s, it may differ within a pack."""

    rate: Tensor

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        return x * ((torch.rand_like(x) >= self.rate).to(x.dtype) / (1 - self.rate))


def classification(logits: Tensor, y: Tensor) -> Metrics:
    return {"loss": F.cross_entropy(logits, y), "train_accuracy": (logits.argmax(-1) == y).to(logits.dtype).mean()}


@dataclass(frozen=True)
class Stage:
    """One spell of training. A model sees nothing else, so equal stages on equal data are trained once."""

    name: str
    model: type[Model]
    epochs: int
    batch_size: int
    settings: Mapping[str, Any] = field(default_factory=dict)  # the model's keyword arguments, as plain values
    data: Literal["train", "source"] = "train"
    labelled: bool = True  # False hides the labels; a source never shows them
    companion: Literal["source", "test"] | None = None  # fills `Batch.other`
    by_domain: bool = False  # a batch holds `batch_size` samples of each domain, one domain after another

    # The rest may differ between the models of a pack.
    lr: float = 1e-3
    weight_decay: float = 0.0
    clip_norm: float | None = None
    plateau_patience: int | None = None  # epochs without a lower training loss before `lr` shrinks
    plateau_factor: float = 0.5
    knobs: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.data not in ("train", "source") or self.companion not in (None, "source", "test"):
            raise ValueError("a stage's data is 'train' or 'source', and its companion 'source', 'test' or None")
        if "<locals>" in self.model.__qualname__:  # what it closes over would be no part of the stage's identity
            raise ValueError("define the model at the top of its file, and pass it parameters through settings")
        if self.epochs < 1 or self.batch_size < 2:
            raise ValueError("a stage needs at least 1 epoch, and batches of at least 2")

    def build(self, shape: Shape, seed: int) -> Model:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self.tune(self.model(shape, **self.settings))

    def tune(self, model: Model) -> Model:
        """Sets the model's knobs to this stage's."""
        places: list[tuple[nn.Module, str, str]] = [(model, f"knob_{knob}", knob) for knob in self.knobs]
        places += [(module, "rate", "dropout") for module in model.modules() if isinstance(module, Dropout)]
        for module, name, knob in places:
            module.register_buffer(name, torch.tensor(self.knobs[knob], dtype=torch.float64), persistent=False)
        return model

    @cached_property
    def network(self) -> tuple:
        """What a step computes, whatever the values of its rates and knobs."""
        settings = json.dumps(self.settings, sort_keys=True)
        clips = self.clip_norm is not None
        return self.model, settings, tuple(self.knobs), self.batch_size, self.by_domain, self.companion, clips

    def batch_rows(self, shape: Shape) -> int:
        return self.batch_size * (shape.n_domains if self.by_domain else 1)

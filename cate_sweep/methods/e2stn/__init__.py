"""A reconstruction of E2STN (arXiv 2308.05767 and 2403.16540). Its outline is published, and the sizes are ours."""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from cate_sweep.engine.model import Batch, Metrics, Model, Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.e2stn.networks import LossNetwork, StyleTransfer
from cate_sweep.methods.method import BatchSize, Context, DropoutRate, Epochs, Weight, Width
from cate_sweep.methods.network import NetworkMethod
from cate_sweep.methods.shared.graph import ChebyshevConvolution
from cate_sweep.methods.shared.layers import Head


class GraphClassifier(Model):
    """A graph convolution over the electrodes, whose links are computed from each sample, and a two-layer head."""

    def __init__(self, shape: Shape, d_electrode: int, d_hidden: int) -> None:
        super().__init__()
        n_channels, n_values = shape.sample[0], math.prod(shape.sample[1:])
        self.affinity = nn.Linear(n_values, n_values, bias=False)
        self.convolution = ChebyshevConvolution(n_values, d_electrode)
        self.head = Head(n_channels * d_electrode, d_hidden, shape.n_classes)

    def features(self, x: Tensor) -> Tensor:
        nodes = x.flatten(2)
        adjacency = (self.affinity(nodes) @ nodes.mT).softmax(-1)
        return self.convolution(nodes, adjacency).relu().flatten(1)


class E2stnModel(GraphClassifier):
    """The classifier, which also learns from source samples that have been given the style of target samples.

    The other layers are built after the classifier's, so that it starts from the same weights as it does alone.
    """

    def __init__(self, shape: Shape, d_electrode: int, d_hidden: int, heads: int, depth: int) -> None:
        super().__init__(shape, d_electrode, d_hidden)
        self.transfer = StyleTransfer(math.prod(shape.sample[1:]), d_electrode, heads, depth)
        self.loss_network = LossNetwork(shape.sample[0])

    def loss(self, batch: Batch) -> Metrics:
        """Returns the label metrics, the total loss and its terms.

        The total is the cross-entropy of the source samples and of their restyled versions, plus the weighted content,
        style and identity losses.
        """
        source, target = batch.x.flatten(2), batch.other.flatten(2)
        styled, source_again, target_again = self.transfer(source, target)
        of_source, of_target, of_styled = map(self.loss_network, (source, target, styled))
        (styled_means, styled_sds), (target_means, target_sds) = _moments(of_styled), _moments(of_target)

        content = _distance(of_styled, of_source)
        style = _distance(styled_means, target_means) + _distance(styled_sds, target_sds)
        identity = _distance(self.loss_network(source_again), of_source)
        identity = identity + _distance(self.loss_network(target_again), of_target)
        styled_loss = self.label_loss(self(styled), batch.y)
        metrics = self.label_metrics(self(source), batch.y)

        loss = metrics["loss"] + styled_loss + self.knob("content_weight") * content
        loss = loss + self.knob("style_weight") * style + self.knob("identity_weight") * identity
        parts = {"styled_loss": styled_loss, "content_loss": content, "style_loss": style, "identity_loss": identity}
        return metrics | parts | {"loss": loss}


def _distance(found: Sequence[Tensor], wanted: Sequence[Tensor]) -> Tensor:
    """Returns the mean squared error, averaged over the blocks of the loss network."""
    return torch.stack([F.mse_loss(*pair) for pair in zip(found, wanted, strict=True)]).mean()


def _moments(maps: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """Returns each block's means and standard deviations, for each sample and filter."""
    return [each.mean((2, 3)) for each in maps], [(each.var((2, 3), correction=0) + 1e-5).sqrt() for each in maps]


class E2stn(NetworkMethod):
    """A reconstruction: learns from a labelled source, restyled after the unlabelled test samples."""

    transfer: bool = True  # False trains the classifier alone, which never sees the test samples
    d_electrode: Width = 32
    d_hidden: Width = 128
    heads: int = Field(4, ge=1, le=64)
    depth: int = Field(3, ge=1, le=32)  # The number of layers of the decoder.
    dropout: DropoutRate = 0.1
    content_weight: Weight = 1.0
    style_weight: Weight = 1.0
    identity_weight: Weight = 1.0
    epochs: Epochs = 20
    batch_size: BatchSize = 128

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> Self:
        if self.transfer and self.d_electrode % self.heads:
            raise ValueError(f"d_electrode ({self.d_electrode}) must be a multiple of heads ({self.heads})")
        return self

    def stages(self, context: Context) -> list[Stage]:
        # Without a source corpus, the protocol's training data takes its place.
        data: dict[str, Any] = {"data": "source", "labelled": True} if context.has_source else {}
        settings, knobs = self.model_dump(include={"d_electrode", "d_hidden"}), {"dropout": self.dropout}
        if not self.transfer:
            return [self.stage(GraphClassifier, settings=settings, knobs=knobs, **data)]
        settings |= self.model_dump(include={"heads", "depth"})
        knobs |= self.model_dump(include={"content_weight", "style_weight", "identity_weight"})
        return [self.stage(E2stnModel, settings=settings, knobs=knobs, companion="test", **data)]

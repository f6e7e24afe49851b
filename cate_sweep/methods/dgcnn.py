"""DGCNN (Song et al., IEEE Transactions on Affective Computing, 2018), with the layers and defaults of LibEER."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from cate_sweep.engine.model import Batch, Dropout, Metrics, Model, Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.method import BatchSize, Context, DropoutRate, Epochs, Positive, Weight, Width
from cate_sweep.methods.shared.graph import ChebyshevConvolution, LearnedGraph
from cate_sweep.methods.shared.supervised import SupervisedMethod


class DgcnnModel(Model):
    """A convolution on a learned graph of the electrodes, then two linear layers with no activation between them."""

    def __init__(self, shape: Shape, d_electrode: int, d_hidden: int, terms: int, has_dropout: bool) -> None:
        super().__init__()
        n_channels, *values = shape.sample
        self.graph = LearnedGraph(n_channels)
        self.convolution = ChebyshevConvolution(math.prod(values), d_electrode, terms, bias=False)
        self.bias = nn.Parameter(torch.zeros(d_electrode))
        self.hidden = nn.Linear(n_channels * d_electrode, d_hidden)
        self.head = nn.Linear(d_hidden, shape.n_classes)
        self.dropout = Dropout() if has_dropout else nn.Identity()  # drawing the masks is a large part of a step
        nn.init.xavier_uniform_(self.convolution.mix.weight)
        for layer in self.hidden, self.head:
            nn.init.xavier_normal_(layer.weight)
            nn.init.zeros_(layer.bias)

    def features(self, x: Tensor) -> Tensor:
        filtered = self.convolution(x.flatten(2), self.graph())
        nodes = (self.dropout(filtered) + self.bias).relu()
        return self.dropout(self.hidden(self.dropout(nodes.flatten(1))))

    def loss(self, batch: Batch) -> Metrics:
        """Returns the label metrics and the sum of the parameters' L2 norms, which the loss adds by `norm_weight`."""
        metrics = self.label_metrics(self(batch.x), batch.y)
        norms = torch.stack([torch.linalg.vector_norm(weight) for weight in self.parameters()]).sum()
        return metrics | {"loss": metrics["loss"] + self.knob("norm_weight") * norms, "norm_loss": norms}


class Dgcnn(SupervisedMethod):
    """A graph convolution over the electrodes, whose links are learned."""

    d_electrode: Width = 64
    d_hidden: Width = 256
    terms: int = Field(2, ge=2, le=16)  # The number of terms of the Chebyshev series.
    dropout: DropoutRate = 0.5
    norm_weight: Weight = 0.01
    epochs: Epochs = 80
    batch_size: BatchSize = 32
    lr: Positive = 1.5e-3
    weight_decay: Weight = 1e-4
    optimizer: Literal["adam", "adamw", "sgd"] = "adamw"

    def stages(self, context: Context) -> list[Stage]:
        settings = self.model_dump(include={"d_electrode", "d_hidden", "terms"}) | {"has_dropout": self.dropout > 0}
        return self._stages(DgcnnModel, settings=settings, knobs=self.model_dump(include={"dropout", "norm_weight"}))

"""NSDANet as its equations read, in plain PyTorch. Tests and the benchmark hold the product against it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH, HEADS = 32, 8


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x: Tensor, strength: float) -> Tensor:
        context.strength = strength
        return x.clone()

    @staticmethod
    def backward(context, gradient: Tensor) -> tuple[Tensor, None]:
        return -context.strength * gradient, None


class Projector(nn.Module):
    def __init__(self, n_tokens: int, n_outputs: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(n_tokens, 1, 3, padding=1, padding_mode="circular", bias=False)
        hidden = nn.Linear(2 * WIDTH, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
        self.mlp = nn.Sequential(*hidden, nn.Linear(128, n_outputs, bias=False))

    def forward(self, x: Tensor, statistic: Tensor) -> Tensor:
        return self.mlp(torch.cat([self.convolution(x)[:, 0], statistic[:, 0]], 1))


class Layer(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.first_norm = nn.LayerNorm(WIDTH)
        self.project, self.output = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.second_norm = nn.LayerNorm(WIDTH)
        self.widen, self.narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.drop = nn.Dropout(dropout)

    def forward(self, x: Tensor, tau: Tensor | None = None, delta: Tensor | None = None) -> Tensor:
        parts = self.project(self.first_norm(x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
        scores = q @ k.mT
        if tau is not None:
            scores = tau[:, None, None] * scores + delta[:, None, None]
        attended = (scores / math.sqrt(WIDTH / HEADS)).softmax(-1) @ v
        x = x + self.drop(self.output(attended.transpose(1, 2).flatten(2)))
        return x + self.drop(self.narrow(self.drop(F.gelu(self.widen(self.second_norm(x))))))


class Literal(nn.Module):
    """Its tensors are in the order of the product's, and hold as many numbers each."""

    standardise = True

    def __init__(self, n_channels: int, n_times: int, n_classes: int, nonstationary: bool, dropout: float) -> None:
        super().__init__()
        n_tokens = (n_times - 50) // 15 + 1
        self.temporal = nn.ModuleList(nn.Conv2d(1, WIDTH // 4, (1, k), padding=(0, k // 2)) for k in (15, 25, 51, 65))
        spatial = nn.Conv2d(WIDTH, WIDTH, (n_channels, 1))
        self.spatial = nn.Sequential(nn.BatchNorm2d(WIDTH), spatial, nn.BatchNorm2d(WIDTH), nn.ELU())
        self.drop = nn.Dropout(dropout)
        self.layers = nn.ModuleList(Layer(dropout) for _ in range(4))
        self.fusion = nn.Sequential(nn.Conv2d(n_tokens, n_tokens, (2, 1)), nn.BatchNorm2d(n_tokens), nn.ELU())
        self.head = nn.Linear(n_tokens * WIDTH, n_classes)
        self.projectors = nn.ModuleList([Projector(n_tokens, 1), Projector(n_tokens, n_tokens)] * nonstationary)

    def features(self, x: Tensor) -> Tensor:
        h = self.spatial(torch.cat([convolution(x[:, None]) for convolution in self.temporal], 1))[:, :, 0]
        streams = F.avg_pool1d(h, 50, 15), h.unfold(-1, 50, 15).var(-1).clamp(1e-6, 1e6).log()
        return self.fusion(torch.stack([self.encode(self.drop(stream.mT)) for stream in streams], 2)).flatten(1)

    def encode(self, x: Tensor) -> Tensor:
        factors = []
        if self.projectors:
            raw = x.detach()
            mu, sigma = raw.mean(1, keepdim=True), (raw.var(1, correction=0, keepdim=True) + 1e-5).sqrt()
            factors = [self.projectors[0](raw, sigma).clamp(-5, 5).exp(), self.projectors[1](raw, mu)]
        if standardised := factors and self.standardise:
            x = (x - mu) / sigma
        for layer in self.layers:
            x = layer(x, *factors)
        return x * sigma + mu if standardised else x

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

    def adapting_loss(self, x: Tensor, y: Tensor, target: Tensor, step: int, weight: float = 1.0) -> Tensor:
        """`x` starts with as many real clips as `target` has."""
        source_z, target_z = self.features(torch.cat([x, target])).split([len(x), len(target)])
        strength = 2 / (1 + math.exp(-step / 1000)) - 1
        source_norm, target_norm = (
            torch.linalg.svdvals(self.head(Reversal.apply(z, strength)).softmax(1)).sum()
            for z in (source_z[: len(target)], target_z)
        )
        return F.cross_entropy(self.head(source_z), y) - weight * (source_norm - target_norm) / len(target)


def with_recombined(x: Tensor, y: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
    """The batch, and after it an equal share of new clips for each class that has two."""
    clips, labels, share = [x], [y], len(x) // n_classes
    for label in range(n_classes):
        if len(own := x[y == label]) >= 2:
            clips.append(torch.cat([slot[torch.randint(len(own), (share,))] for slot in own.tensor_split(8, -1)], -1))
            labels.append(y.new_full((share,), label))
    return torch.cat(clips), torch.cat(labels)

"""EEGNet, the shallow ConvNet and EEG Conformer, layer by layer on an image of channels by time.

Their tensors come in the order of braindecode's.
"""

import math

import torch
import torch.nn.functional as F
from torch import nn


class Eegnet(nn.Module):
    def __init__(self, n_channels, n_times, n_classes, filters=8, spatial_filters=2, kernel_size=64, separable_size=16):
        super().__init__()
        width, keras = filters * spatial_filters, {"momentum": 0.01, "eps": 1e-3}
        self.temporal = nn.Conv2d(1, filters, (1, kernel_size), padding=(0, kernel_size // 2), bias=False)
        self.temporal_norm = nn.BatchNorm2d(filters, **keras)
        self.spatial = nn.Conv2d(filters, width, (n_channels, 1), groups=filters, bias=False)
        self.rest = nn.Sequential(
            nn.BatchNorm2d(width, **keras),
            nn.ELU(),
            nn.AvgPool2d((1, 4)),
            nn.Dropout(0.25),
            nn.Conv2d(width, width, (1, separable_size), padding=(0, separable_size // 2), groups=width, bias=False),
            nn.Conv2d(width, width, 1, bias=False),
            nn.BatchNorm2d(width, **keras),
            nn.ELU(),
            nn.AvgPool2d((1, 8)),
            nn.Dropout(0.25),
            nn.Flatten(),
        )
        self.head = head_for(self, n_channels, n_times, n_classes)

    def features(self, x):
        limited = torch.stack([weight / max(weight.norm(), 1) for weight in self.spatial.weight])
        return self.rest(F.conv2d(self.temporal_norm(self.temporal(x[:, None])), limited, groups=self.spatial.groups))

    def forward(self, x):
        return self.head(self.features(x))


class ShallowConvnet(nn.Module):
    def __init__(self, n_channels, n_times, n_classes, filters=40, kernel_size=25, pool_size=75, pool_stride=15):
        super().__init__()
        self.temporal = nn.Conv2d(1, filters, (1, kernel_size))
        self.spatial = nn.Conv2d(filters, filters, (n_channels, 1), bias=False)
        self.norm, self.pool = nn.BatchNorm2d(filters), nn.AvgPool2d((1, pool_size), (1, pool_stride))
        self.head = head_for(self, n_channels, n_times, n_classes)

    def features(self, x):
        power = self.pool(self.norm(self.spatial(self.temporal(x[:, None]))) ** 2)
        return F.dropout(power.clamp(min=1e-6).log(), 0.5, self.training).flatten(1)

    def forward(self, x):
        return self.head(self.features(x))


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.drop = heads, nn.Dropout(0.5)
        self.first_norm = nn.LayerNorm(width)
        self.keys, self.queries, self.values, self.output = (nn.Linear(width, width) for _ in range(4))
        self.second_norm = nn.LayerNorm(width)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        layers = self.queries, self.keys, self.values
        q, k, v = (layer(self.first_norm(x)).unflatten(-1, (self.heads, -1)).transpose(1, 2) for layer in layers)
        weights = (q @ k.mT / math.sqrt(q.shape[-1])).softmax(-1)
        weights = self.drop(weights.mT).mT  # the product draws its mask key by key
        x = x + self.drop(self.output((weights @ v).transpose(1, 2).flatten(2)))
        return x + self.drop(self.narrow(self.drop(F.gelu(self.widen(self.second_norm(x))))))


class EegConformer(nn.Module):
    def __init__(
        self,
        n_channels,
        n_times,
        n_classes,
        d_model=40,
        heads=10,
        depth=6,
        kernel_size=25,
        pool_size=75,
        pool_stride=15,
    ):
        super().__init__()
        self.patches = nn.Sequential(
            nn.Conv2d(1, d_model, (1, kernel_size)),
            nn.Conv2d(d_model, d_model, (n_channels, 1)),
            nn.BatchNorm2d(d_model),
            nn.ELU(),
            nn.AvgPool2d((1, pool_size), (1, pool_stride)),
            nn.Dropout(0.5),
            nn.Conv2d(d_model, d_model, 1),
        )
        self.blocks = nn.Sequential(*(Block(d_model, heads) for _ in range(depth)))
        n_features = self.patches.eval()(torch.zeros(1, 1, n_channels, n_times)).numel()
        first, second = nn.Linear(n_features, 256), nn.Linear(256, 32)
        self.dense = nn.Sequential(first, nn.ELU(), nn.Dropout(0.5), second, nn.ELU(), nn.Dropout(0.3))
        self.head = nn.Linear(32, n_classes)

    def forward(self, x):
        return self.head(self.dense(self.blocks(self.patches(x[:, None])[:, :, 0].mT).flatten(1)))


def head_for(network, n_channels, n_times, n_classes):
    return nn.Linear(network.eval().features(torch.zeros(1, n_channels, n_times)).numel(), n_classes)


LITERAL = {"eegnet": Eegnet, "shallow_convnet": ShallowConvnet, "eeg_conformer": EegConformer}

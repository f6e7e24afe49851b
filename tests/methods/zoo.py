"""Modules as their authors write them, with no thought of cate-sweep."""

import torch
from torch import nn


class Lstm(nn.Module):
    """A recurrent network."""

    layer = nn.LSTM

    def __init__(self, n_chans, n_outputs, hidden=8, dropout=0):
        super().__init__()
        self.rnn = self.layer(n_chans, hidden, num_layers=2, dropout=dropout, batch_first=True)
        self.out = nn.Linear(hidden, n_outputs)

    def forward(self, x):
        return self.out(self.rnn(x.mT)[0][:, -1])


class Gru(Lstm):
    layer = nn.GRU


class Transformer(nn.Module):
    def __init__(self, n_chans, n_outputs):
        super().__init__()
        self.patches = nn.Conv1d(n_chans, 8, 5, stride=5)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)
        self.out = nn.Linear(8, n_outputs)

    def forward(self, x):
        return self.out(self.encoder(self.patches(x).mT).mean(1))


class OnlyForward(nn.Module):
    def __init__(self, n_chans, n_times, n_outputs, sizes=(8,), activation=nn.ELU):
        super().__init__()
        layers = [nn.Linear(n_chans * n_times, sizes[0]), nn.BatchNorm1d(sizes[0]), activation(), nn.Dropout(0.1)]
        self.layers = nn.Sequential(nn.Flatten(), *layers, nn.Linear(sizes[0], n_outputs))

    def forward(self, x):
        return self.layers(x)


class MaxNorm(OnlyForward):
    def forward(self, x):
        self.layers[-1].weight.data = torch.renorm(self.layers[-1].weight.data, 2, 0, 0.5)
        return self.layers(x)


def channel_dropout(n_outputs):
    return nn.Sequential(nn.LazyConv1d(8, 3), nn.Dropout1d(0.2), nn.ELU(), nn.Flatten(), nn.LazyLinear(n_outputs))

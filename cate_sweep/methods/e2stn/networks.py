"""The parts of E2STN that serve only in training: the style transfer, and the network that judges its results."""

import torch
from torch import Tensor, nn


class AttentionLayer(nn.Module):
    """A Transformer layer over the electrodes, whose keys and values may come from another sample."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.value, self.output = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=False)  # the softmax would cancel a bias
        self.feed_forward = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor, memory: Tensor) -> Tensor:
        # Electrodes go last: a head is only a few numbers wide, too few to fill a CPU's vectors.
        projections = self.query(x), self.key(memory), self.value(memory)
        query, key, value = (each.mT.unflatten(1, (self.heads, -1)) for each in projections)
        attended = value @ (key.mT @ (query * query.shape[2] ** -0.5)).softmax(-2)
        x = self.first_norm(x + self.output(attended.flatten(1, 2).mT))
        return self.second_norm(x + self.feed_forward(x))


class Encoder(nn.Module):
    """Embeds each electrode's values, and lets the electrodes attend to each other."""

    def __init__(self, n_values: int, width: int, heads: int) -> None:
        super().__init__()
        self.embedding, self.layer = nn.Linear(n_values, width), AttentionLayer(width, heads)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.embedding(x)
        return self.layer(tokens, tokens)


class StyleTransfer(nn.Module):
    """The function g(a, b), which makes a sample with the content of a and the style of b."""

    def __init__(self, n_values: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.content_encoder, self.style_encoder = Encoder(n_values, width, heads), Encoder(n_values, width, heads)
        self.decoder = nn.ModuleList(AttentionLayer(width, heads) for _ in range(depth))
        self.output = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, n_values))

    def forward(self, source: Tensor, target: Tensor) -> tuple[Tensor, ...]:
        """Returns g(source, target), g(source, source) and g(target, target), with each sample encoded only once."""
        both = torch.cat([source, target])
        source_content, target_content = self.content_encoder(both).chunk(2)
        source_style, target_style = self.style_encoder(both).chunk(2)
        tokens = torch.cat([source_content, source_content, target_content])
        styles = torch.cat([target_style, source_style, target_style])
        for layer in self.decoder:
            tokens = layer(tokens, styles)
        return self.output(tokens).chunk(3)


class LossNetwork(nn.Module):
    """Three convolutions, in whose outputs samples are compared: along the bands, over all channels, and pointwise.

    Its weights stay random. If they were trained, it could bring every loss to zero by becoming constant.
    """

    def __init__(self, n_channels: int) -> None:
        super().__init__()
        along_bands, over_channels = nn.Conv2d(1, 8, (1, 3), padding=(0, 1)), nn.Conv2d(8, 16, (n_channels, 1))
        self.blocks = nn.ModuleList([along_bands, over_channels, nn.Conv2d(16, 16, 1)])
        for weight in self.parameters():
            if weight.ndim > 1:
                nn.init.kaiming_normal_(weight)  # keeps the outputs of all blocks at about one size
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> list[Tensor]:
        """Returns each block's output, as (batch, filters, channels or 1, bands)."""
        maps = [x.unsqueeze(1)]
        for block in self.blocks:
            maps.append(block(maps[-1]).relu())
        return maps[1:]

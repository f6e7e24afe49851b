"""ResNet (He et al., CVPR 2016). It reads a sample as an image of electrodes by time, with a channel for each band."""

from torch import Tensor, nn

from cate_sweep.engine.model import Shape

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


def resnet(shape: Shape, depth: int, width: int) -> tuple[nn.Sequential, int]:
    """Returns the ResNet of this depth whose first level has `width` filters, and its number of features."""
    layers = [_Image(), _convolution(shape.sample[-1], width, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    n_in = width
    for level, count in enumerate(_BLOCKS[depth]):
        for place in range(count):
            block = _Block(n_in, width * 2**level, stride=2 if level and not place else 1, bottleneck=depth >= 50)
            layers.append(block)
            n_in = block.n_out
    return nn.Sequential(*layers, _Average()), n_in


class _Image(nn.Module):
    """Moves the bands to the image's channel axis. A single window becomes an image that is one time step long."""

    def forward(self, x: Tensor) -> Tensor:
        return (x if x.ndim == 4 else x.unsqueeze(2)).movedim(-1, 1)


class _Average(nn.Module):
    """Averages over the whole image. `nn.AdaptiveAvgPool2d` would loop over the models of a stack."""

    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))


class _Block(nn.Module):
    """A residual block of two convolutions, or of three with a bottleneck."""

    def __init__(self, n_in: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.n_out = 4 * width if bottleneck else width
        if bottleneck:
            sizes = [(n_in, width, 1, 1), (width, width, 3, stride), (width, self.n_out, 1, 1)]
        else:
            sizes = [(n_in, width, 3, stride), (width, width, 3, 1)]
        layers = [layer for size in sizes for layer in (_convolution(*size), nn.ReLU(inplace=True))]
        self.residual = nn.Sequential(*layers[:-1])
        reshapes = stride > 1 or n_in != self.n_out
        self.shortcut = _convolution(n_in, self.n_out, 1, stride) if reshapes else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.residual(x) + self.shortcut(x)).relu_()


def _convolution(n_in: int, n_out: int, kernel: int, stride: int) -> nn.Module:
    """Returns a padded, Kaiming-initialised convolution without bias, followed by BatchNorm."""
    convolution = nn.Conv2d(n_in, n_out, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(n_out))

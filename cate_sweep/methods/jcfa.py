"""A reconstruction of JCFA (arXiv 2404.09559), whose code is unpublished: TF-C's losses, and a graph convolution."""

import torch
from torch import Tensor, nn

from cate_sweep.engine.model import Batch, Metrics, Model, Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.method import Context, Positive, Share, Weight, Width
from cate_sweep.methods.shared.contrastive import ContrastiveMethod, nt_xent
from cate_sweep.methods.shared.layers import Head, Projector

_RAISE = 0.1  # A raised frequency bin gains at most this share of the batch's highest magnitude.


class Branch(nn.Module):
    """The encoder of the time or the frequency domain, which all electrodes share, and its projector."""

    def __init__(self, n_channels: int, n_in: int, d_electrode: int, d_model: int, d_hidden: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(n_in, d_electrode), nn.GELU(), nn.Linear(d_electrode, d_electrode))
        self.projector = Projector(n_channels * d_electrode, d_model, d_hidden)

    def forward(self, x: Tensor, view: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the electrodes' embeddings of `x`, the projection of `x`, and the projection of its view."""
        nodes = self.encoder(torch.cat([x, view]))
        z, n = self.projector(nodes.flatten(1)), x.shape[0]
        return nodes[:n], z[:n], z[n:]


class JcfaEncoder(Model):
    """The model that is pre-trained: a time branch and a frequency branch, with contrastive losses."""

    cosines: Tensor
    sines: Tensor

    def __init__(self, shape: Shape, d_electrode: int, d_model: int, d_hidden: int) -> None:
        super().__init__()
        n_channels, n_bands = shape.sample
        fourier = torch.fft.rfft(torch.eye(n_bands, dtype=torch.float64), norm="ortho")
        self.register_buffer("cosines", fourier.real.contiguous(), persistent=False)
        self.register_buffer("sines", fourier.imag.contiguous(), persistent=False)
        self.time = Branch(n_channels, n_bands, d_electrode, d_model, d_hidden)
        self.frequency = Branch(n_channels, fourier.shape[1], d_electrode, d_model, d_hidden)

    def spectrum(self, x: Tensor) -> Tensor:
        """Returns the magnitude of the Fourier transform along the bands."""
        return torch.hypot(x @ self.cosines, x @ self.sines)

    def spectrum_view(self, spectrum: Tensor) -> Tensor:
        """Returns the mean of two copies of a spectrum: one with some bins removed, and one with some raised."""
        removed, raised = (torch.rand_like(spectrum) < self.knob("bin_prob") for _ in range(2))
        gain = torch.rand_like(spectrum) * _RAISE * spectrum.amax()
        return spectrum + (raised * gain - removed * spectrum) / 2

    def contrast(self, x: Tensor) -> tuple[Tensor, Metrics]:
        """Returns the electrodes' time and frequency embeddings, concatenated, and a dict of losses.

        The dict has L_T, L_F and L_A as "time_loss", "frequency_loss" and "align_loss", and their weighted sum as
        "loss".
        """
        spectrum, temperature = self.spectrum(x), self.knob("temperature")
        time_nodes, z_time, z_time_view = self.time(x, x + self.knob("noise_sd") * torch.randn_like(x))
        frequency_nodes, z_frequency, z_frequency_view = self.frequency(spectrum, self.spectrum_view(spectrum))
        time, frequency = nt_xent(z_time, z_time_view, temperature), nt_xent(z_frequency, z_frequency_view, temperature)
        align = nt_xent(z_time, z_frequency, temperature)
        loss = self.knob("contrast_weight") * (time + frequency) + self.knob("align_weight") * align
        metrics = {"loss": loss, "time_loss": time, "frequency_loss": frequency, "align_loss": align}
        return torch.cat([time_nodes, frequency_nodes], -1), metrics

    def loss(self, batch: Batch) -> Metrics:
        return self.contrast(batch.x)[1]


class GraphConvolution(nn.Module):
    """A Chebyshev convolution of two terms, X W₀ + L X W₁, on a learned graph of the electrodes."""

    def __init__(self, n_channels: int, n_in: int, n_out: int) -> None:
        super().__init__()
        self.links = nn.Parameter(torch.rand(n_channels, n_channels))
        self.own, self.spread = nn.Linear(n_in, n_out), nn.Linear(n_in, n_out, bias=False)

    def forward(self, nodes: Tensor) -> Tensor:
        adjacency = (self.links + self.links.T).relu()
        scale = (adjacency.sum(1) + 1e-10).rsqrt()
        spread = self.spread(nodes)
        return (self.own(nodes) + spread - (scale[:, None] * adjacency * scale) @ spread).relu().flatten(1)


class JcfaClassifier(JcfaEncoder):
    """The model that is tested: both branches, a graph convolution and a head. It keeps the contrastive losses."""

    def __init__(self, shape: Shape, d_electrode: int, d_model: int, d_hidden: int) -> None:
        super().__init__(shape, d_electrode, d_model, d_hidden)
        self.graph = GraphConvolution(shape.sample[0], 2 * d_electrode, d_electrode)
        self.head = Head(shape.sample[0] * d_electrode, d_hidden, shape.n_classes)

    def features(self, x: Tensor) -> Tensor:
        return self.graph(torch.cat([self.time.encoder(x), self.frequency.encoder(self.spectrum(x))], -1))

    def loss(self, batch: Batch) -> Metrics:
        """Returns the accuracy and the three contrastive losses. "loss" is their weighted sum plus cross-entropy."""
        nodes, contrasts = self.contrast(batch.x)
        metrics = self.label_metrics(self.head(self.graph(nodes)), batch.y)
        return contrasts | metrics | {"loss": metrics["loss"] + contrasts["loss"]}


class Jcfa(ContrastiveMethod):
    """A reconstruction: time and frequency contrast with alignment, then a graph convolution over electrodes."""

    d_electrode: Width = 16
    temperature: Positive = 0.2
    noise_sd: Weight = 0.1
    bin_prob: Share = 0.1
    align_weight: Weight = 1.0
    pretrain_contrast_weight: Weight = 0.2
    contrast_weight: Weight = 0.1

    def stages(self, context: Context) -> list[Stage]:
        knobs = self.model_dump(include={"temperature", "noise_sd", "bin_prob", "align_weight"})
        size = self.d_electrode
        return [
            self._pretraining(
                JcfaEncoder, knobs | {"contrast_weight": self.pretrain_contrast_weight}, d_electrode=size
            ),
            self._finetuning(JcfaClassifier, knobs | {"contrast_weight": self.contrast_weight}, d_electrode=size),
        ]

"""SimCLR (Chen et al., ICML 2020), with views that suit DE features."""

import torch
from torch import Tensor

from cate_sweep.engine.model import Batch
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.method import Context, Positive, Weight
from cate_sweep.methods.shared.contrastive import ContrastiveEncoder, ContrastiveMethod, nt_xent


class SimclrModel(ContrastiveEncoder):
    """An encoder that learns to match two random views of each sample."""

    def view(self, x: Tensor) -> Tensor:
        """Returns `x` with a random gain on each electrode, and noise on each feature."""
        gain = 1 + self.knob("gain_sd") * torch.randn_like(x[..., :1])
        return gain * x + self.knob("noise_sd") * torch.randn_like(x)

    def loss(self, batch: Batch) -> Tensor:
        first, second = self.project(self.view(batch.x), self.view(batch.x))
        return nt_xent(first, second, self.knob("temperature"))


class Simclr(ContrastiveMethod):
    """Pre-trains by matching two perturbed views of each source sample, then fine-tunes."""

    temperature: Positive = 0.1
    gain_sd: Weight = 0.1
    noise_sd: Weight = 0.1

    def stages(self, context: Context) -> list[Stage]:
        knobs = {"temperature": self.temperature, "gain_sd": self.gain_sd, "noise_sd": self.noise_sd}
        return [self._pretraining(SimclrModel, knobs), self._finetuning()]

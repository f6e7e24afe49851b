"""What CATE's contrastive baselines share: its schedule and layers, a projector, and the NT-Xent loss."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cate_sweep.engine.model import Model, Shape, Stage
from cate_sweep.methods.cate.networks import Extractor, Head
from cate_sweep.methods.method import Transfer


def nt_xent(first: Tensor, second: Tensor, temperature: Tensor) -> Tensor:
    """Each of the 2B embeddings must pick out its other view from all the rest."""
    z = F.normalize(torch.cat([first, second]))
    scaled = z / temperature
    itself = torch.eye(z.shape[0], dtype=torch.bool, device=z.device)
    everyone = (scaled @ z.T).masked_fill(itself, -torch.inf).logsumexp(1)
    return (everyone - (scaled * z.roll(first.shape[0], 0)).sum(1)).mean()


class Projector(nn.Sequential):
    def __init__(self, n_in: int, d_model: int, d_hidden: int) -> None:
        super().__init__(nn.Linear(n_in, d_model), nn.BatchNorm1d(d_model), nn.ReLU(), nn.Linear(d_model, d_hidden))


class Projected(Model):
    """CATE's extractor, under a projector that fine-tuning discards."""

    def __init__(self, shape: Shape, d_model: int, d_hidden: int) -> None:
        super().__init__()
        self.extractor = Extractor(shape, d_model)
        self.projector = Projector(d_model, d_model, d_hidden)

    def project(self, *views: Tensor) -> tuple[Tensor, ...]:
        """In one batch: separate batch statistics would tell the views apart."""
        return self.projector(self.extractor(torch.cat(views))).unflatten(0, (len(views), -1)).unbind()


class FineTuned(Model):
    def __init__(self, shape: Shape, d_model: int, d_hidden: int) -> None:
        super().__init__()
        self.extractor = Extractor(shape, d_model)
        self.head = Head(d_model, d_hidden, shape.n_classes)

    def features(self, x: Tensor) -> Tensor:
        return self.extractor(x)


class Contrastive(Transfer):
    """Pre-training on the source, then fine-tuning of all weights on the target."""

    def _pretraining(self, model: type[Model], knobs: Mapping[str, float], **settings: int) -> Stage:
        schedule = self.pretrain_epochs, self.pretrain_batch_size
        return Stage("pretrain", model, *schedule, data="source", lr=self.pretrain_lr, **self._both(knobs, settings))

    def _finetuning(self, model: type[Model] = FineTuned, knobs: Mapping[str, float] = {}, **settings: int) -> Stage:
        knobs = {"dropout": self.dropout, **knobs}
        return Stage("finetune", model, self.epochs, self.batch_size, lr=self.lr, **self._both(knobs, settings))

    def _both(self, knobs: Mapping[str, float], settings: dict[str, int]) -> dict[str, Any]:
        sizes = {"d_model": self.d_model, "d_hidden": self.d_hidden}
        return {"settings": sizes | settings, "weight_decay": self.weight_decay, "knobs": knobs}

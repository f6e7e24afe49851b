"""The models, the stages and the NT-Xent loss that the contrastive baselines share."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cate_sweep.engine.model import Model, Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.shared.layers import Extractor, Head, Projector
from cate_sweep.methods.shared.transfer import Transfer


def nt_xent(first: Tensor, second: Tensor, temperature: Tensor) -> Tensor:
    """Returns SimCLR's loss, in which each of the 2B embeddings must pick out its other view from all the rest."""
    z = F.normalize(torch.cat([first, second]))
    scaled = z / temperature
    itself = torch.eye(z.shape[0], dtype=torch.bool, device=z.device)
    everyone = (scaled @ z.T).masked_fill(itself, -torch.inf).logsumexp(1)
    return (everyone - (scaled * z.roll(first.shape[0], 0)).sum(1)).mean()


class ContrastiveEncoder(Model):
    """The model that is pre-trained: an extractor, under a projector that fine-tuning discards."""

    def __init__(self, shape: Shape, d_model: int, d_hidden: int) -> None:
        super().__init__()
        self.extractor = Extractor(shape, d_model)
        self.projector = Projector(d_model, d_model, d_hidden)

    def project(self, *views: Tensor) -> tuple[Tensor, ...]:
        """Returns each view's projection. They share one batch, since separate batch statistics would reveal them."""
        return self.projector(self.extractor(torch.cat(views))).unflatten(0, (len(views), -1)).unbind()


class FineTunedClassifier(Model):
    """The model that is tested: the pre-trained extractor, with a new head."""

    def __init__(self, shape: Shape, d_model: int, d_hidden: int) -> None:
        super().__init__()
        self.extractor = Extractor(shape, d_model)
        self.head = Head(d_model, d_hidden, shape.n_classes)

    def features(self, x: Tensor) -> Tensor:
        return self.extractor(x)


class ContrastiveMethod(Transfer):
    """The base of methods that pre-train on the source, and then fine-tune all weights on the target."""

    def _pretraining(self, model: type[Model], knobs: Mapping[str, float], **settings: int) -> Stage:
        """Returns the stage that pre-trains `model` on the source, without labels."""
        schedule = self.pretrain_epochs, self.pretrain_batch_size
        return Stage(
            "pretrain", model, *schedule, data="source", lr=self.pretrain_lr, **self._common_fields(knobs, settings)
        )

    def _finetuning(
        self, model: type[Model] = FineTunedClassifier, knobs: Mapping[str, float] = {}, **settings: int
    ) -> Stage:
        """Returns the stage that trains `model` on the target's labels, starting from the pre-trained weights."""
        knobs = {"dropout": self.dropout, **knobs}
        return self.stage(model, "finetune", **self._common_fields(knobs, settings))

    def _common_fields(self, knobs: Mapping[str, float], settings: dict[str, int]) -> dict[str, Any]:
        """Returns the fields that both stages have in common."""
        sizes = {"d_model": self.d_model, "d_hidden": self.d_hidden}
        return {"settings": sizes | settings, "weight_decay": self.weight_decay, "knobs": knobs}

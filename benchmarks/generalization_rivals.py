"""What the engine is timed against: a plain PyTorch loop, and TorchEEG's trainers. Both train one fold in float32."""

import logging
import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, SequentialSampler, TensorDataset

SUBJECTS, BATCH, CLASSES, WIDTH = 11, 32, 3, 256
RATES = {"lr": 1e-2, "weight_decay": 5e-4}


@dataclass(frozen=True)
class Case:
    method: str
    backbone: str
    epochs: int
    device: str
    train: tuple[Tensor, Tensor]  # one subject after another
    validation: tuple[Tensor, Tensor]
    test: Tensor

    @property
    def steps(self) -> int:
        return math.ceil(len(self.train[0]) / (SUBJECTS * BATCH))

    def backbone_and_head(self) -> tuple[nn.Module, nn.Module]:
        sizes = [self.test[0].numel()] + [WIDTH] * (int(self.backbone[-1]) - 2)
        layers = (layer for size in sizes for layer in (nn.Linear(size, WIDTH), nn.ReLU()))
        return nn.Sequential(nn.Flatten(), *layers), nn.Linear(WIDTH, CLASSES)


def discriminator(n_domains: int) -> nn.Module:
    hidden = (layer for _ in range(2) for layer in (nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.ReLU()))
    return nn.Sequential(*hidden, nn.Linear(WIDTH, n_domains))


class Plain(nn.Module):
    """Each objective as its equations read, a method of this class."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.backbone, self.head = case.backbone_and_head()
        self.discriminator = discriminator(SUBJECTS) if case.method == "dann" else nn.Identity()
        self.q = torch.ones(SUBJECTS, device=case.device)
        self.subject = torch.arange(SUBJECTS, device=case.device).repeat_interleave(BATCH)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.backbone(x))

    def erm(self, x: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(self(x), y)

    def dann(self, x: Tensor, y: Tensor) -> Tensor:
        z = self.backbone(x)
        return F.cross_entropy(self.head(z), y) + F.cross_entropy(self.discriminator(2 * z.detach() - z), self.subject)

    def rsc(self, x: Tensor, y: Tensor) -> Tensor:
        z = self.backbone(x)
        logits = self.head(z)
        (g,) = torch.autograd.grad(logits.gather(1, y[:, None]).sum(), z)
        mask = g < g.quantile(2 / 3, dim=1, keepdim=True)
        with torch.no_grad():
            harm = (logits.softmax(1) - self.head(z * mask).softmax(1)).gather(1, y[:, None])
        return F.cross_entropy(self.head(z * (mask | (harm < harm.quantile(2 / 3)))), y)

    def mixup(self, x: Tensor, y: Tensor) -> Tensor:
        ring, xs, ys = torch.randperm(SUBJECTS).tolist(), x.split(BATCH), y.split(BATCH)
        shares = torch.distributions.Beta(0.2, 0.2).sample([SUBJECTS]).tolist()
        pairs = list(zip(ring, ring[1:] + ring[:1], shares, strict=True))
        logits = self(torch.cat([torch.lerp(xs[j], xs[i], share) for i, j, share in pairs])).split(BATCH)
        losses = [
            share * F.cross_entropy(scores, ys[i]) + (1 - share) * F.cross_entropy(scores, ys[j])
            for scores, (i, j, share) in zip(logits, pairs, strict=True)
        ]
        return torch.stack(losses).mean()

    def mmd(self, x: Tensor, y: Tensor) -> Tensor:
        def kernel(a: Tensor, b: Tensor) -> Tensor:
            distances = (a.square().sum(1, keepdim=True) + b.square().sum(1) - 2 * a @ b.T).relu()
            return torch.stack([torch.exp(-(10.0**power) * distances) for power in range(-3, 4)]).sum(0).mean()

        z = self.backbone(x)
        groups = [(group, kernel(group, group)) for group in z.split(BATCH)]
        pairs = [aa + bb - 2 * kernel(a, b) for (a, aa), (b, bb) in combinations(groups, 2)]
        return F.cross_entropy(self.head(z), y) + torch.stack(pairs).mean()

    def coral(self, x: Tensor, y: Tensor) -> Tensor:
        z = self.backbone(x)
        moments = [(group.mean(0), group.T.cov()) for group in z.split(BATCH)]
        pairs = [F.mse_loss(a[0], b[0]) + F.mse_loss(a[1], b[1]) for a, b in combinations(moments, 2)]
        return F.cross_entropy(self.head(z), y) + torch.stack(pairs).mean()

    def group_dro(self, x: Tensor, y: Tensor) -> Tensor:
        losses = F.cross_entropy(self(x), y, reduction="none").view(SUBJECTS, BATCH).mean(1)
        self.q = F.normalize(self.q * (0.1 * losses.detach()).exp(), p=1, dim=0)
        return self.q @ losses


def plain_loop(case: Case, end_epoch: Callable[[], None]) -> None:
    """With its data on the device and no loader. It validates after each epoch, and copies the best weights."""
    model = Plain(case).to(case.device)
    optimizer, loss_of = torch.optim.Adam(model.parameters(), **RATES), getattr(model, case.method)
    x, y, validation_x, validation_y = (tensor.to(case.device) for tensor in (*case.train, *case.validation))
    size, best = len(x) // SUBJECTS, (-1.0, {})
    for _ in range(case.epochs):
        shuffled = torch.stack([place * size + torch.randperm(case.steps * BATCH) % size for place in range(SUBJECTS)])
        for rows in shuffled.to(case.device).split(BATCH, dim=1):
            optimizer.zero_grad()
            loss_of(x.index_select(0, rows.flatten()), y[rows.flatten()]).backward()
            optimizer.step()
        with torch.no_grad():
            accuracy = (model(validation_x).argmax(1) == validation_y).float().mean().item()
        if accuracy > best[0]:
            best = accuracy, deepcopy(model.state_dict())
        end_epoch()


# It has no trainer for the other objectives, and these three compare two domains, not eleven.
TORCHEEG = {"erm": "ClassifierTrainer", "dann": "DANNTrainer", "mmd": "DANTrainer", "coral": "CORALTrainer"}


def torcheeg_trainer(case: Case, end_epoch: Callable[[], None]) -> None:
    """As many samples a step and as many steps, with logs and checkpoints off. Half a batch is each domain."""
    from pytorch_lightning.callbacks import LambdaCallback
    from torcheeg import trainers

    for name in "torcheeg", "pytorch_lightning":
        logging.getLogger(name).setLevel(logging.ERROR)

    def loader(tensors: tuple[Tensor, ...], order: RandomSampler | SequentialSampler, size: int) -> DataLoader:
        dataset = TensorDataset(*(tensor.to(case.device) for tensor in tensors))
        return DataLoader(dataset, batch_size=None, sampler=BatchSampler(order, size, drop_last=False))

    def training(size: int) -> DataLoader:
        return loader(case.train, RandomSampler(case.train[0], num_samples=case.steps * size), size)

    rows, networks = SUBJECTS * BATCH, case.backbone_and_head()
    if case.method == "erm":
        parts, loaders = [nn.Sequential(*networks)], [training(rows)]
    else:
        parts = [*networks, discriminator(2)] if case.method == "dann" else [*networks]
        loaders = [training(rows // 2), training(rows // 2)]
    trainer = getattr(trainers, TORCHEEG[case.method])(*parts, CLASSES, accelerator=case.device, **RATES)
    trainer.verbose = False
    trainer.fit(
        *loaders,
        loader(case.validation, SequentialSampler(case.validation[0]), 4096),
        max_epochs=case.epochs,
        callbacks=[LambdaCallback(on_train_epoch_end=lambda *_: end_epoch())],
        num_sanity_val_steps=0,
        **dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False),
    )

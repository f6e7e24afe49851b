"""The training options, on each kind of step, against hand-written PyTorch."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_class_weight
from torch import nn

from cate_sweep.engine.augmentation import add_noise, drop_channels, shift_in_time
from cate_sweep.engine.model import Batch, Model, Shape, step_metrics
from cate_sweep.engine.pack import Data, Member
from cate_sweep.engine.stage import Stage
from cate_sweep.engine.training import Trainer
from tests.engine.support import PLAIN, SOLO, STACKED, after, assert_same, member, train

EACH_STEP = pytest.mark.parametrize("options", [SOLO, STACKED, PLAIN], ids=["solo", "stacked", "plain"])
SHAPE = Shape((2, 12), 3, sfreq=100.0)
SCHEDULES = {"constant": {}, "cosine": {"schedule": "cosine"}, "plateau": {"plateau_patience": 0}}


class Small(Model):
    def __init__(self, shape):
        super().__init__()
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(24, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh())
        self.head = nn.Linear(8, shape.n_classes)

    def features(self, x):
        return self.body(x)


def small(model=Small, **fields):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, *SHAPE.sample)), rng.choice(3, 60, p=[0.6, 0.3, 0.1])
    data = Data(SHAPE, x[:40], y[:40], (40,), validation=(x[40:], y[40:]), test=x[40:])
    return Member(Stage("train", model, 8, 16, **{"lr": 0.3, "weight_decay": 0.05} | fields), data)


def by_hand(member):
    """The model and each epoch's learning rate after an ordinary loop over the engine's batches."""
    stage, data = member.stage, member.data
    model = stage.construct(data.shape, seed=0).double()
    x, y = torch.tensor(data.x), torch.tensor(data.y)
    rates = {"lr": stage.lr, "weight_decay": stage.weight_decay}
    optimizer = {
        "adam": torch.optim.Adam(model.parameters(), **rates),
        "adamw": torch.optim.AdamW(model.parameters(), **rates),
        "sgd": torch.optim.SGD(model.parameters(), momentum=0.9, **rates),
    }[stage.optimizer]
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, stage.epochs)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
    weight = None
    if stage.class_weight == "balanced":
        weight = torch.tensor(compute_class_weight("balanced", classes=np.arange(3), y=data.y))
    batches, lrs = Trainer([member], 0, PLAIN), []
    for epoch in range(stage.epochs):
        lrs.append(optimizer.param_groups[0]["lr"])
        total = 0
        for rows in (step.inputs[0] for step in batches._epoch(epoch)):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x[rows]), y[rows], weight, label_smoothing=stage.label_smoothing)
            loss.backward()
            if stage.clip_norm:
                nn.utils.clip_grad_norm_(model.parameters(), stage.clip_norm)
            optimizer.step()
            total += loss.item() * len(rows) / len(x)
        if stage.schedule == "cosine":
            cosine.step()
        if stage.plateau_patience is not None:
            plateau.step(total)
    return model.eval(), lrs


def assert_as_by_hand(outcome, member):
    model, lrs = by_hand(member)
    found = {name: torch.tensor(weight) for name, weight in outcome.weights.items()}
    torch.testing.assert_close(found, dict(model.state_dict()), atol=1e-7, rtol=0)
    np.testing.assert_allclose(outcome.history["lr"], lrs)
    x, y = member.data.validation
    probabilities = model(torch.tensor(x)).softmax(1).detach()
    np.testing.assert_allclose(outcome.probabilities, probabilities, atol=1e-7)
    assert outcome.history["validation_loss"][-1] == pytest.approx(log_loss(y, probabilities, labels=range(3)), 1e-5)


@EACH_STEP
def test_each_optimiser_and_schedule_equals_a_hand_written_loop_within_one_pack(options):
    members = [small(optimizer=name, **each) for name in ("adam", "adamw", "sgd") for each in SCHEDULES.values()]
    for outcome, each in zip(train(members, options), members, strict=True):
        assert_as_by_hand(outcome, each)
        is_constant = each.stage.schedule == "constant" and each.stage.plateau_patience is None
        assert (outcome.history["lr"][-1] == each.stage.lr) == is_constant


@EACH_STEP
@pytest.mark.parametrize("class_weight", ["none", "balanced"])
def test_class_weights_smoothing_and_clipping_equal_a_hand_written_loop(options, class_weight):
    members = [small(class_weight=class_weight, label_smoothing=share, clip_norm=0.5) for share in (0.1, 0.3)]
    members[1] = replace(members[1], data=replace(members[1].data, y=2 - members[1].data.y))
    for outcome, each in zip(train(members, options), members, strict=True):
        assert_as_by_hand(outcome, each)


class MaxNormLstm(Model):
    """What only the plain step can train: a recurrent layer, a constraint by `.data`, a hook and a counter."""

    def __init__(self, shape):
        super().__init__()
        self.lstm, self.head, self.steps = nn.LSTM(2, 4, batch_first=True), nn.Linear(4, shape.n_classes), 0
        self.lstm.weight_hh_l0.register_hook(lambda gradient: gradient / self.steps)
        self.lstm.bias_ih_l0.requires_grad_(False)

    def forward(self, x):
        if self.training:
            self.steps += 1
            self.head.weight.data = self.head.weight.data.renorm(2, 0, 0.5)
        return self.head(self.lstm(x.mT)[0][:, -1]) * min(1, self.steps / 10)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_the_plain_step_keeps_the_meaning_of_hooks_constraints_and_counters(optimizer, schedule):
    each = small(MaxNormLstm, optimizer=optimizer, **SCHEDULES[schedule])
    whole, resumed = train([each, after(2, each, PLAIN)], PLAIN)
    assert_as_by_hand(whole, each)
    assert_same(resumed, whole, tolerance=0)


@EACH_STEP
@pytest.mark.parametrize("keep_best", [True, False])
def test_a_member_that_stops_early_ends_as_a_shorter_run_and_leaves_the_others_alone(options, keep_best):
    def patient(seed, patience, epochs=12):
        each = member(seed, patience=patience, epochs=epochs)
        return replace(each, data=replace(each.data, keep_best=keep_best))

    patiences = 1, 3, 50, 2
    members = [patient(*pair) for pair in enumerate(patiences)]
    outcomes = train(members, options)
    for seed, (outcome, patience) in enumerate(zip(outcomes, patiences, strict=True)):
        scores = train([patient(seed, None)], options)[0].history["validation_score"]
        end = next((n for n in range(1, 13) if n - (scores[:n].argmax() + 1) >= patience), 12)
        assert_same(outcome, train([patient(seed, None, epochs=end)], options)[0], tolerance=1e-7)
    assert len({len(outcome.history["loss"]) for outcome in outcomes}) > 2

    trainer = Trainer(members, 0, options)
    next(share for share in trainer.run() if share >= 0.5)
    resumed = [replace(each, checkpoint=saved) for each, saved in zip(members, trainer.checkpoints(), strict=True)]
    for pair in zip(train(resumed, options), outcomes, strict=True):
        assert_same(*pair, tolerance=1e-7)


def test_a_pack_ends_once_all_its_members_have_stopped():
    assert len(list(Trainer([member(0, patience=1, epochs=10_000)], 0, SOLO).run())) < 20


def test_a_shift_moves_all_channels_of_a_sample_alike_and_reaches_both_limits():
    torch.manual_seed(0)
    x = torch.arange(1.0, 21).view(1, 2, 10).expand(200, 2, 10)
    literal = {shift: F.pad(x[0], (shift, -shift)) for shift in range(-3, 4)}
    found = [
        next(shift for shift in literal if literal[shift].equal(each)) for each in shift_in_time(x, torch.tensor(2))
    ]
    assert set(found) == {-2, -1, 0, 1, 2}


def test_dropout_removes_whole_channels_and_noise_has_its_deviation():
    torch.manual_seed(0)
    x = torch.ones(500, 8, 10)
    dropped = drop_channels(x, torch.tensor(0.25))
    assert set(dropped.mean(2).unique().tolist()) == {0, 1} and dropped.mean() == pytest.approx(0.75, abs=0.02)
    assert (add_noise(x, torch.tensor(0.3)) - x).std() == pytest.approx(0.3, abs=0.01)


class Echo(Small):
    def loss(self, batch):
        return batch._asdict()


def test_recombination_keeps_domains_and_classes_apart_and_a_shift_is_in_seconds():
    domain, y = torch.arange(12) // 6, torch.arange(12) % 3
    x = (10.0 * domain + y + 1)[:, None, None].expand(12, 2, 12)
    stage = Stage("train", Echo, 1, 6, by_domain=True, recombination=4, time_shift=0.02)
    torch.manual_seed(0)
    seen = step_metrics(stage.build(replace(SHAPE, n_domains=2), 0), Batch(x, y, x, None, None))
    assert seen["x"].shape == seen["other"].shape == (24, 2, 12)
    assert (seen["x"][..., 2:-2] == (10 * (torch.arange(24) // 12) + seen["y"] + 1)[:, None, None]).all()
    assert (seen["x"][..., [1, -2]] == 0).any()


@EACH_STEP
def test_augmentations_may_differ_within_a_pack_and_never_touch_evaluation(options):
    rates = [{"time_shift": 0.01 * n, "channel_dropout": 0.1 * n, "input_noise": 0.2 * n} for n in (1, 2)]
    members = [small(lr=0.01, recombination=3, **each) for each in rates]
    outcomes = train(members, options)
    assert not np.allclose(outcomes[0].history["loss"], outcomes[1].history["loss"])
    for outcome, each in zip(outcomes, members, strict=True):
        assert_same(outcome, train([each], replace(options, stacked=False))[0], tolerance=1e-7)
        model = Small(SHAPE).double().eval()
        model.load_state_dict({name: torch.tensor(weight) for name, weight in outcome.weights.items()})
        np.testing.assert_allclose(outcome.probabilities, model(torch.tensor(each.data.test)).softmax(1).detach())

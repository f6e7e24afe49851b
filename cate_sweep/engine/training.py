"""The training loop, which all networks share."""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cate_sweep.engine.learner import Learner
from cate_sweep.engine.pack import Arrays, Member, Options, Outcome
from cate_sweep.engine.plain import PlainLearner, PlainSteps
from cate_sweep.engine.rng import draw
from cate_sweep.engine.sampling import epoch_order, shuffled, steps_per_epoch
from cate_sweep.engine.stack import Stack, epochs_done
from cate_sweep.engine.steps import Steps
from cate_sweep.engine.weights import Initializer

# Stacks take turns at a run of steps, whose random numbers they share. A long run keeps a model in the CPU's cache.
_TURN_BYTES = 64 * 2**20
_TURN_STEPS = 500
_TURN_SECONDS = 2  # A pack reports and is checkpointed only between turns. Their length changes no result.


class _Step(NamedTuple):
    """One batch's rows and random numbers, which all members of a pack share."""

    epoch: int
    inputs: tuple[Tensor, Tensor, Tensor, Tensor]  # the arguments of `Stack.step`
    ends_epoch: bool


class Trainer:
    """Trains a pack. Batches and random numbers follow from the seed, the stage's name and the epoch alone.

    Example:
        trainer = Trainer([Member(stage, data)], seed=0, options=Options())
        for share_done in trainer.run():
            ...
        (outcome,) = trainer.outcomes()
    """

    def __init__(self, members: Sequence[Member], seed: int, options: Options) -> None:
        self._stage, self._data, self._seed, self._device = members[0].stage, members[0].data, seed, options.device
        self._dtype = torch.float64 if options.compute_dtype == "float64" else torch.float32
        self._drawing_device = "cpu" if options.draws_on_cpu else options.device
        # A lone model on a GPU is faster unstacked. A CPU keeps the stack, so that packing changes no rounding there.
        if options.plain or (len(members) == 1 and options.device != "cpu"):
            options = replace(options, stacked=False)
        groups = defaultdict(list)
        for place, member in enumerate(members):
            groups[epochs_done(member), place // (options.width if options.stacked else 1)].append(place)
        self._places = [place for group in groups.values() for place in group]
        stacks = [[members[place] for place in places] for places in groups.values()]
        self._steps, learners = self._learners(stacks, options)
        self._stacks = [Stack(*pair, self._steps) for pair in zip(stacks, learners, strict=True)]

    @property
    def notices(self) -> list[str]:
        """Sentences for the user on each way in which training has had to be slower than planned."""
        return self._steps.notices

    def run(self) -> Iterator[float]:
        """Trains to the end. Between some epochs it yields the share done, and `checkpoints` may then be called."""
        for turn in self._turns():
            for stack in self._stacks:
                for step in turn:
                    if stack.alive and stack.epochs == step.epoch:
                        stack.step(*step.inputs)
                        if step.ends_epoch:
                            stack.end_epoch()
            if not any(stack.alive for stack in self._stacks):
                return
            if turn[-1].ends_epoch:
                yield (turn[-1].epoch + 1) / self._stage.epochs

    def checkpoints(self) -> list[Arrays]:
        """Returns each member's state, to be given back as `Member.checkpoint`."""
        return self._in_members_order([checkpoint for stack in self._stacks for checkpoint in stack.checkpoints()])

    def histories(self) -> list[Arrays]:
        """Returns each member's metrics in the epochs so far."""
        return self._in_members_order([history for stack in self._stacks for history in stack.histories()])

    def outcomes(self) -> list[Outcome]:
        """Returns each member's weights, history and predictions."""
        return self._in_members_order([each for stack in self._stacks for each in stack.outcomes()])

    def _learners(
        self, stacks: list[list[Member]], options: Options
    ) -> tuple[Steps | PlainSteps, Sequence[Learner | PlainLearner]]:
        """Returns what the stacks share, and a learner for each."""
        stage, shape = self._stage, self._data.shape
        n_steps = stage.epochs * steps_per_epoch(stage, self._data.domains)
        if options.plain:
            plain = PlainSteps(stage, shape, self._seed, options)
            return plain, [PlainLearner(member, plain, n_steps) for (member,) in stacks]
        model = stage.build(shape, self._seed).to(self._dtype)
        steps = Steps(model, stage, shape, options)
        initializer = Initializer(model, steps.trained, steps.frozen, options.device)
        return steps, [Learner(initializer.weights(stack), stack, steps, n_steps) for stack in stacks]

    def _in_members_order(self, items: list) -> list:
        """Reorders items that are listed stack by stack into the order in which the members were given."""
        return [items[position] for position in np.argsort(self._places)]

    def _turns(self) -> Iterator[list[_Step]]:
        """Yields the runs of steps at which the stacks take turns: whole epochs where they fit, or pieces of one."""
        bytes_per_step = 1 + 4 * sum(self._steps.draws)
        longest = 1 if len(self._stacks) == 1 else max(1, min(_TURN_STEPS, _TURN_BYTES // bytes_per_step))
        first_epoch = min((stack.epochs for stack in self._stacks if stack.alive), default=self._stage.epochs)
        turn: list[_Step] = []
        enough = 1.0  # the steps that take `_TURN_SECONDS`, at the pace of the last turn
        for epoch in range(first_epoch, self._stage.epochs):
            for steps_in_epoch, step in enumerate(self._epoch(epoch), 1):
                turn.append(step)
                no_room_for_next_epoch = step.ends_epoch and len(turn) + steps_in_epoch > longest
                if len(turn) == longest or no_room_for_next_epoch or (step.ends_epoch and len(turn) >= enough):
                    started = time.perf_counter()
                    yield turn
                    enough = _TURN_SECONDS * len(turn) / (time.perf_counter() - started)
                    turn = []
        if turn:
            yield turn

    def _epoch(self, epoch: int) -> Iterator[_Step]:
        """Yields an epoch's steps."""
        stage, data = self._stage, self._data
        rng = np.random.default_rng([self._seed, zlib.crc32(stage.name.encode()), epoch])
        generator = torch.Generator(self._drawing_device).manual_seed(int(rng.integers(2**63)))
        order = epoch_order(stage, data.domains, rng)
        other_order = order if data.other is None else shuffled(len(data.other), len(order), rng)
        orders = torch.as_tensor(np.stack([order, other_order]), device=self._device)
        batches = orders.split(stage.batch_rows(data.shape), dim=1)
        for count, batch in enumerate(batches, 1):
            uniform, normal = (pool.to(self._device) for pool in draw(self._steps.draws, generator, self._dtype))
            yield _Step(epoch, (batch[0], batch[1], uniform, normal), count == len(batches))

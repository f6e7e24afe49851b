"""The one training loop."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cate_sweep.engine.pack import Arrays, Member, Options, Outcome
from cate_sweep.engine.program import Program
from cate_sweep.engine.rng import draw
from cate_sweep.engine.sampling import epoch_order, shuffled
from cate_sweep.engine.stack import Stack, epochs_done, first_state

# Stacks take turns, sharing draws. A long turn keeps a model's weights in the CPU's cache.
_TURN_BYTES = 64 * 2**20


class _Step(NamedTuple):
    epoch: int
    inputs: tuple[Tensor, Tensor, Tensor, Tensor]  # as `Stack.step` takes them
    ends_epoch: bool


class Trainer:
    """Trains a pack. Batches and draws follow from the seed, the stage's name and the epoch, and from nothing else."""

    def __init__(self, members: Sequence[Member], seed: int, options: Options) -> None:
        self._stage, self._data, self._seed, self._device = members[0].stage, members[0].data, seed, options.device
        self._dtype = torch.float64 if options.compute_dtype == "float64" else torch.float32
        model = self._stage.build(self._data.shape, seed).to(self._dtype)
        self._names = list(model.state_dict())

        groups = defaultdict(list)
        for place, member in enumerate(members):
            groups[epochs_done(member), place // (options.width if options.stacked else 1)].append(place)
        self._places = [place for group in groups.values() for place in group]
        self._stacks: list[Stack] = []
        for places in groups.values():
            group = [members[place] for place in places]
            state = first_state(model, group, options)
            if not self._stacks:
                self._program = Program(model, self._stage, self._data.shape, state, options)
            self._stacks.append(Stack(group, state, self._program, options))

    def run(self) -> Iterator[float]:
        """Trains to the end. Between some epochs it pauses, with the share done; `checkpoints` may then be called."""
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
        return self._in_order([checkpoint for stack in self._stacks for checkpoint in stack.checkpoints()])

    def outcomes(self) -> list[Outcome]:
        return self._in_order([outcome for stack in self._stacks for outcome in stack.outcomes(self._names)])

    def _in_order(self, items: list) -> list:
        return [items[position] for position in np.argsort(self._places)]

    def _turns(self) -> Iterator[list[_Step]]:
        """Runs of steps: whole epochs where they fit in a turn, or else pieces of one."""
        size = 1 if len(self._stacks) == 1 else max(1, min(500, _TURN_BYTES // (1 + 4 * sum(self._program.draws))))
        turn: list[_Step] = []
        for epoch in range(min(stack.epochs for stack in self._stacks), self._stage.epochs):
            for count, step in enumerate(self._epoch(epoch), 1):
                turn.append(step)
                if len(turn) == size or (step.ends_epoch and len(turn) + count > size):
                    yield turn
                    turn = []
        if turn:
            yield turn

    def _epoch(self, epoch: int) -> Iterator[_Step]:
        stage, data = self._stage, self._data
        rng = np.random.default_rng([self._seed, zlib.crc32(stage.name.encode()), epoch])
        generator = torch.Generator(self._device).manual_seed(int(rng.integers(2**63)))
        order = epoch_order(stage, data.domains, rng)
        other_order = order if data.other is None else shuffled(len(data.other), len(order), rng)
        orders = torch.as_tensor(np.stack([order, other_order]), device=self._device)
        batches = orders.split(stage.batch_rows(data.shape), dim=1)
        for count, batch in enumerate(batches, 1):
            pools = draw(self._program.draws, generator, self._dtype)
            yield _Step(epoch, (batch[0], batch[1], *pools), count == len(batches))

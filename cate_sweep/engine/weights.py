"""The tensors of a stack's members. Each tensor has a first axis of members, even where there is only one."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cate_sweep.engine.functional import Tensors, tensors_of
from cate_sweep.engine.model import Model
from cate_sweep.engine.pack import Member

# Each weight starts at a multiple of this many numbers. A vectorised kernel then rounds it the same in any row.
_ALIGNMENT = 16


class FlatLayout:
    """Where each trained weight lies in one long row, so that a single operation can update them all."""

    def __init__(self, shapes: Mapping[str, torch.Size]) -> None:
        self._places: dict[str, tuple[int, torch.Size]] = {}
        self.size = 0
        for name, shape in shapes.items():
            self._places[name] = self.size, shape
            self.size += _ALIGNMENT * math.ceil(shape.numel() / _ALIGNMENT)

    def views(self, rows: Tensor) -> Tensors:
        """Returns each weight as a view of a (members, size) tensor."""
        return {
            name: rows.narrow(1, start, shape.numel()).view(len(rows), *shape)
            for name, (start, shape) in self._places.items()
        }


@dataclass(frozen=True)
class Weights:
    """The trained weights, buffers and frozen weights of a stack."""

    layout: FlatLayout
    trained: Tensor  # (members, layout.size)
    buffers: Tensors  # the knobs, and all else that a step may change in place
    frozen: Tensors  # the parameters that no step changes

    @property
    def changing(self) -> Tensors:
        """The tensors that training changes."""
        return {"trained": self.trained} | {f"buffers/{name}": buffer for name, buffer in self.buffers.items()}

    def by_name(self) -> Tensors:
        """Returns every tensor under the name that it has in the model."""
        return self.layout.views(self.trained) | self.buffers | self.frozen

    def snapshot(self) -> Weights:
        """Returns a copy that later steps leave alone."""
        buffers = {name: buffer.clone() for name, buffer in self.buffers.items()}
        return replace(self, trained=self.trained.clone(), buffers=buffers)


class Initializer:
    """Makes the first weights of a pack's stacks. Members whose frozen weights are equal share one copy of them."""

    def __init__(self, model: Model, trained: Collection[str], frozen: Collection[str], device: str) -> None:
        self._model, self._frozen, self._device = model, frozen, device
        parameters = dict(model.named_parameters())
        self._layout = FlatLayout({name: parameters[name].shape for name in trained})
        self._dtype = next(model.parameters()).dtype
        self._known: defaultdict[str, list[Tensor]] = defaultdict(list)  # the distinct values of each frozen weight

    def weights(self, members: Sequence[Member]) -> Weights:
        """Returns the first weights of a stack of these members, on the device."""
        trained = torch.zeros(len(members), self._layout.size, dtype=self._dtype, device=self._device)
        views = self._layout.views(trained)
        buffers: defaultdict[str, list[Tensor]] = defaultdict(list)
        frozen: defaultdict[str, list[Tensor]] = defaultdict(list)
        for place, member in enumerate(members):
            for name, tensor in self._first_tensors(member).items():
                if name in views:
                    views[name][place] = tensor
                elif name in self._frozen:
                    frozen[name].append(self._shared(name, tensor))
                else:
                    buffers[name].append(tensor)
        return Weights(
            self._layout,
            trained,
            {name: torch.stack(tensors).to(self._device) for name, tensors in buffers.items()},
            {name: self._stacked(tensors) for name, tensors in frozen.items()},
        )

    def _first_tensors(self, member: Member) -> Tensors:
        """Returns a member's initial parameters and buffers by name, with its knobs and inherited weights."""
        # Only `inherit` changes parameters, so without it the copy can point to the original's.
        uncopied = {id(weight): weight for weight in self._model.parameters()} if member.inherited is None else {}
        model = member.stage.set_knobs(deepcopy(self._model, uncopied), member.data.y).to(self._dtype)
        if member.inherited is not None:
            model.inherit({name: torch.tensor(weight) for name, weight in member.inherited.items()})
        weights, others = tensors_of(model)
        return weights | {name: tensor.detach() for name, tensor in others.items()}

    def _shared(self, name: str, tensor: Tensor) -> Tensor:
        """Returns an earlier member's value of a frozen weight if it is equal, or else this one."""
        for known in self._known[name]:
            if known.is_set_to(tensor) or torch.equal(known, tensor):
                return known
        self._known[name].append(tensor)
        return tensor

    def _stacked(self, tensors: list[Tensor]) -> Tensor:
        """Stacks the members' values of a frozen weight on the device. If all are one tensor, it is stored once."""
        if all(tensor is tensors[0] for tensor in tensors):
            return tensors[0].to(self._device).expand(len(tensors), *tensors[0].shape)
        return torch.stack(tensors).to(self._device)

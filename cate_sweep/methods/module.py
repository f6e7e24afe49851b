"""Makes a method of a plain `nn.Module`, whose `forward` turns a batch into class scores."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from cate_sweep.data.channels import standard_montage
from cate_sweep.engine.model import Model, Shape
from cate_sweep.engine.stage import Stage
from cate_sweep.errors import InputError
from cate_sweep.methods.adapters import Adapter, adapt, arguments_of, defaults_of
from cate_sweep.methods.method import Context
from cate_sweep.methods.network import RawNetworkMethod
from cate_sweep.source_code import Definition


def _chs_info(shape: Shape) -> list[dict[str, Any]]:
    """Describes the channels as MNE's `info["chs"]` does, with the standard spelling and position, if any."""
    import mne

    montage = standard_montage()
    spellings = {name.upper(): name for name in montage.ch_names}
    info = mne.create_info([spellings.get(name, name) for name in shape.ch_names], shape.sfreq or 1.0, "eeg")
    info.set_montage(montage, on_missing="ignore", verbose="error")
    return info["chs"]


# A user's constructor is given each of these arguments that its signature names.
_GIVEN: dict[str, Callable[[Shape], Any]] = {
    "n_chans": lambda shape: shape.sample[0],
    "n_times": lambda shape: shape.sample[-1],
    "n_outputs": lambda shape: shape.n_classes,
    "sfreq": lambda shape: shape.sfreq,
    "chs_info": _chs_info,
}


class ModuleModel(Model):
    """A user's module as a model. A subclass says how to make it, in `constructor`."""

    constructor: ClassVar[Callable[..., nn.Module]]

    def __init__(self, shape: Shape, arguments: dict[str, Any]) -> None:
        super().__init__()
        constructor = type(self).constructor
        named = arguments_of(constructor)
        given = {name: value for name in _GIVEN if name in named and (value := _GIVEN[name](shape)) is not None}
        self.module = constructor(**given, **arguments)
        if not isinstance(self.module, nn.Module):
            raise InputError(f"{type(self).__name__} must return an nn.Module, not a {type(self.module).__name__}.")
        if any(map(nn.parameter.is_lazy, [*self.parameters(), *self.buffers()])):
            with torch.no_grad():  # lazy layers, such as `nn.LazyLinear`, get their sizes from their first input
                self.eval()(torch.zeros(2, *shape.sample))
            self.train()

    def forward(self, x: Tensor) -> Tensor:
        return self.module(x)


class ModuleMethod(RawNetworkMethod, Adapter):
    """The base of the methods that train a user's module with cross-entropy."""

    network_class: ClassVar[type[ModuleModel]]

    def stages(self, context: Context) -> list[Stage]:
        return [self.stage(self.network_class, settings={"arguments": self.arguments()})]


def makes_module(value: object) -> bool:
    """Whether a value is a subclass of `nn.Module`, or a function that says by taking `n_outputs` that it makes one."""
    if isinstance(value, type):
        return issubclass(value, nn.Module)
    return inspect.isfunction(value) and "n_outputs" in arguments_of(value)


def module_method(definition: Definition) -> type[ModuleMethod]:
    """Returns the method that trains a user's module. Raises `InputError` for a `Model`, which needs its own method."""
    if isinstance(definition.value, type) and issubclass(definition.value, Model):
        raise InputError(f"{definition.name} is a Model. Name the Method whose stages train it.")
    method = adapt(ModuleMethod, definition, defaults_of(definition.value, _GIVEN))
    # Under the qualified name of its base, its code is hashed as the base's. `user_code_hash` adds the user's.
    members = {"constructor": definition.value, "__module__": __name__, "__qualname__": ModuleModel.__qualname__}
    method.network_class = type(definition.name, (ModuleModel,), members)
    return method

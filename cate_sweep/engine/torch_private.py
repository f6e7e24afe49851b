"""The private names of PyTorch that the engine needs, because no public one does the same job.

A test fails if one of them disappears.
"""

import logging
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode


class DispatchMode(TorchDispatchMode):
    """A mode that sees every operation, those of the backward pass included."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else the first operation imports Dynamo, which takes two seconds


def times_changed(tensor: Tensor) -> int:
    """Returns how often a tensor has been changed in place."""
    return tensor._version


def has_hooks(model: nn.Module) -> bool:
    """Returns whether any submodule or parameter has a hook on its forward or backward pass."""
    on_modules = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
    hooks = [getattr(module, name) for module in model.modules() for name in on_modules]
    on_weights = "_backward_hooks", "_post_accumulate_grad_hooks"
    return any([*hooks, *(getattr(weight, name) for weight in model.parameters() for name in on_weights)])


def load_library(path: Path) -> Callable[[list[Tensor]], list[Tensor]]:
    """Loads a CPU library made by AOTInductor. The public loader imports all of Inductor, which takes two seconds."""
    return torch._C._aoti.AOTIModelContainerRunnerCpu(str(path), 1).run


def silence_inductor() -> None:
    """Keeps Inductor from logging a warning for each operation on complex numbers that it compiles.

    Nor does it then remark that the machine has no CUDA runtime, which a CPU's library does not need.
    """
    for name in "torch._inductor.ir", "torch.utils.cpp_extension":
        logging.getLogger(name).setLevel(logging.ERROR)

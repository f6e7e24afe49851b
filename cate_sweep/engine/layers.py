"""Changes to PyTorch's layers that apply while a model runs in the engine."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

# The layers that multiply by a weight, each with the number of output dimensions that follow its channels.
PRODUCTS = {F.linear: 0, F.conv1d: 1, F.conv2d: 2}
_NORMS = {F.batch_norm, F.group_norm, F.instance_norm}


def has_bfloat16(device: str) -> bool:
    """Returns whether the hardware itself multiplies in bfloat16. Emulating it is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16")) and torch.backends.mkldnn.is_available()


class MixedPrecision(TorchFunctionMode):
    """Multiplies in bfloat16 inside linear layers and convolutions. Weights, biases and outputs stay float32.

    Autocast cannot do this job, because under `vmap` it leaves linear layers in float32.
    """

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        if func in PRODUCTS:
            return _in_bfloat16(func, *args, **kwargs or {})
        return func(*args, **kwargs or {})


def _in_bfloat16(
    layer: Callable, input: Tensor, weight: Tensor, bias: Tensor | None = None, *rest: Any, **named: Any
) -> Tensor:
    """Applies a linear layer or a convolution in bfloat16, adds its bias in float32, and returns float32."""
    output = layer(input.bfloat16(), weight.bfloat16(), None, *rest, **named)
    if bias is None:
        return output.float()
    return output + bias.view(-1, *[1] * PRODUCTS[layer])  # the sum is promoted to float32


class ContiguousNorms(TorchFunctionMode):
    """Gives normalisation layers contiguous inputs.

    cuDNN's BatchNorm, and GroupNorm on any device, keep a channels-last layout, and `vmap` raises an error on that.
    """

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        if func in _NORMS:
            args = args[0].contiguous(), *args[1:]
        return func(*args, **kwargs or {})

"""Mixed precision. Autocast is no help here: under `vmap` it leaves linear layers in float32."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

LAYERS = {F.linear: 0, F.conv1d: 1, F.conv2d: 2}  # how many dimensions follow the output's channels


def has_bfloat16(device: str) -> bool:
    """Whether the hardware itself multiplies bfloat16; emulating it is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


class Mixed(TorchFunctionMode):
    """Multiplies in bfloat16 inside linear layers and convolutions. Weights, biases and outputs stay float32."""

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        if func in LAYERS:
            return _mixed(func, *args, **kwargs or {})
        return func(*args, **kwargs or {})


def _mixed(layer: Callable, input: Tensor, weight: Tensor, bias: Tensor | None = None, *rest: Any, **named: Any) -> Any:
    output = layer(input.bfloat16(), weight.bfloat16(), None, *rest, **named).float()
    return output if bias is None else output + bias.view(-1, *[1] * LAYERS[layer])

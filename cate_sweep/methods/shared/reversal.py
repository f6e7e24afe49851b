"""The gradient reversal layer (Ganin et al., JMLR 2016)."""

from torch import Tensor


def reverse_gradient(x: Tensor, strength: Tensor | float) -> Tensor:
    """Returns `x` unchanged, but multiplies its gradient by `-strength`.

    It is plain arithmetic because an `autograd.Function` would not run under `vmap`.
    """
    fixed = x.detach()
    return fixed + strength * (fixed - x)

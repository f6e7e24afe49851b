"""The gradient reversal layer (Ganin et al., JMLR 2016)."""

from torch import Tensor


def reverse_gradient(x: Tensor, strength: Tensor | float) -> Tensor:
    """Exactly `x`, with its gradient multiplied by `-strength`. Unlike an `autograd.Function`, it runs under `vmap`."""
    fixed = x.detach()
    return fixed + strength * (fixed - x)

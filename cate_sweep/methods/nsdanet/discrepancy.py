"""The nuclear-norm Wasserstein discrepancy of DALN (Chen et al. 2022)."""

import torch
from torch import Tensor

_ITERATIONS = 40  # each grows a small singular value by half: enough for those above a millionth of the norm


def discrepancy(source: Tensor, target: Tensor) -> Tensor:
    """Returns (‖P_s‖_* − ‖P_t‖_*) / B, given the logits of a source and a target batch of size B."""
    norms = nuclear_norm(torch.stack([source, target]).softmax(-1))
    return (norms[0] - norms[1]) / source.shape[0]


def nuclear_norm(p: Tensor) -> Tensor:
    """Returns the nuclear norm of each matrix. For P = USVᵀ it is ⟨UVᵀ, P⟩, and its gradient is UVᵀ.

    The Newton-Schulz iteration finds UVᵀ. An SVD would raise on one model's NaN, and make a GPU wait for the host.
    """
    polar = p.detach() / torch.linalg.matrix_norm(p.detach(), keepdim=True)
    for _ in range(_ITERATIONS):
        polar = torch.baddbmm(polar, polar, polar.mT @ polar, beta=1.5, alpha=-0.5)
    return (polar * p).sum((1, 2))

"""Graph convolution, for networks whose nodes are electrodes or regions of the scalp."""

import torch
from torch import Tensor, nn


class LearnedGraph(nn.Module):
    """One trained, directed graph for all samples. Calling it returns its normalised Laplacian, I - D^-½ A D^-½."""

    def __init__(self, n_nodes: int) -> None:
        super().__init__()
        self.links = nn.Parameter(nn.init.xavier_uniform_(torch.empty(n_nodes, n_nodes)))
        self.offset = nn.Parameter(0.1 * torch.randn(1))

    def forward(self) -> Tensor:
        adjacency = (self.links + self.offset).relu()
        degree = adjacency.sum(1)
        # With few electrodes a node can lack links. Its values would then reach the others 300 times too large.
        scale = torch.where(degree > 0, (degree + 1e-5).rsqrt(), 0)
        identity = torch.eye(degree.shape[0], dtype=degree.dtype, device=degree.device)
        return identity - scale[:, None] * adjacency * scale


class ChebyshevConvolution(nn.Module):
    """The sum of T_k(G) X W_k over the first `terms` Chebyshev polynomials T_k of a graph's matrix G."""

    def __init__(self, n_in: int, n_out: int, terms: int = 2, bias: bool = True) -> None:
        super().__init__()
        self.terms, self.mix = terms, nn.Linear(terms * n_in, n_out, bias=bias)

    def forward(self, nodes: Tensor, graph: Tensor) -> Tensor:
        """Filters (batch, nodes, features) with one matrix for all samples, or with one for each."""
        terms = [nodes, graph @ nodes]
        while len(terms) < self.terms:
            terms.append(2 * (graph @ terms[-1]) - terms[-2])
        return self.mix(torch.cat(terms, -1))

"""Deep domain confusion (Tzeng et al., 2014), with DomainBed's sum of Gaussian kernels."""

import torch
from torch import Tensor

from cate_sweep.methods.shared.matching import MatchingMethod, MatchingModel, block_means, mean_squared_distance

_GAMMAS = 1e-3, 1e-2, 0.1, 1, 10, 100, 1000
_FAR = 50  # exp(-50) is 0 beside 1 even in float64, and a CPU is slow where exp underflows


class MmdModel(MatchingModel):
    """Measures the distance between two domains as the maximum mean discrepancy of their features."""

    def penalty(self, z: Tensor) -> Tensor:
        """Returns the squared maximum mean discrepancy, averaged over all pairs of domains."""
        z = z.flatten(0, 1)
        gram = z @ z.T
        norms = gram.diagonal()  # so that a sample's distance from itself is exactly 0
        distances = (norms[:, None] + norms - 2 * gram).relu()
        kernel = sum((torch.exp(-gamma * distances.clamp(max=_FAR / gamma)) for gamma in _GAMMAS), z.new_zeros(()))
        return mean_squared_distance(block_means(kernel, self.n_domains))


class Mmd(MatchingMethod):
    """Penalises the maximum mean discrepancy between each two subjects' features."""

    network = MmdModel

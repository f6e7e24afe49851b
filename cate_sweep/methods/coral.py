"""Deep CORAL (Sun and Saenko, 2016), with DomainBed's term for the means."""

from torch import Tensor

from cate_sweep.methods.shared.matching import MatchingMethod, MatchingModel, block_means, mean_squared_distance


class CoralModel(MatchingModel):
    """Measures the distance between two domains by the means and covariances of their features."""

    def penalty(self, z: Tensor) -> Tensor:
        """Returns the mean squared difference of means plus that of covariances, averaged over pairs of domains."""
        n_domains, n, d = z.shape
        means = z.mean(1)
        centred = (z - means[:, None]).flatten(0, 1)
        # ⟨C_i, C_j⟩ = ‖Z_i Z_jᵀ‖² / (n - 1)², so no covariance is formed: ResNet-50's has 4 million entries.
        products = block_means((centred @ centred.T).square(), n_domains) * (n / (n - 1)) ** 2
        return 2 * means.var(0).mean() + mean_squared_distance(products) / d**2


class Coral(MatchingMethod):
    """Penalises differences in mean and covariance between each two subjects' features."""

    network = CoralModel

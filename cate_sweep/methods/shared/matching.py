"""What MMD and CORAL share: a penalty on how far apart the subjects' features lie."""

from typing import ClassVar

from torch import Tensor

from cate_sweep.engine.model import Batch, Metrics
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.method import Context, Weight
from cate_sweep.methods.shared.generalization import BackboneClassifier, BackboneMethod


def mean_squared_distance(products: Tensor) -> Tensor:
    """Returns the mean of ‖a_i - a_j‖² over all pairs i < j, given the matrix of their products ⟨a_i, a_j⟩."""
    n = products.shape[0]
    return (n * products.diagonal().sum() - products.sum()) / (n * (n - 1) / 2)


def block_means(kernel: Tensor, n_domains: int) -> Tensor:
    """Averages a matrix over pairs of samples into a matrix over pairs of domains."""
    by_row = kernel.unflatten(0, (n_domains, -1)).mean(1)
    return by_row.unflatten(1, (n_domains, -1)).mean(2)


class MatchingModel(BackboneClassifier):
    """A classifier whose loss also penalises differences between the domains' features."""

    def penalty(self, z: Tensor) -> Tensor:
        """Returns the mean distance between two domains, given features shaped (domains, samples, features)."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Metrics:
        z = self.features(batch.x)
        metrics = self.label_metrics(self.head(z), batch.y)
        penalty = self.penalty(self.by_domain(z))
        return metrics | {"loss": metrics["loss"] + self.knob("penalty_weight") * penalty, "penalty": penalty}


class MatchingMethod(BackboneMethod):
    """The base of methods that train a `MatchingModel`, which a subclass names as `network`."""

    network: ClassVar[type[MatchingModel]]

    penalty_weight: Weight = 1.0

    def stages(self, context: Context) -> list[Stage]:
        return self._stages(self.network, by_domain=True, knobs={"penalty_weight": self.penalty_weight})

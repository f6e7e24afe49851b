"""What MMD and CORAL share: a penalty on how far apart the subjects' features lie."""

from typing import ClassVar

from torch import Tensor

from cate_sweep.engine.model import Batch, Metrics, Stage, classification
from cate_sweep.methods.erm import Classifier, Erm
from cate_sweep.methods.method import Context, Weight


def mean_squared_distance(products: Tensor) -> Tensor:
    """The mean of ‖a_i - a_j‖² over all pairs i < j, from the matrix of their products ⟨a_i, a_j⟩."""
    n = products.shape[0]
    return (n * products.diagonal().sum() - products.sum()) / (n * (n - 1) / 2)


def block_means(kernel: Tensor, n_domains: int) -> Tensor:
    """From a value for each two samples, its mean for each two domains."""
    by_row = kernel.unflatten(0, (n_domains, -1)).mean(1)
    return by_row.unflatten(1, (n_domains, -1)).mean(2)


class Matched(Classifier):
    def penalty(self, z: Tensor) -> Tensor:
        """Of features shaped (domains, samples, features), averaged over the pairs of domains."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Metrics:
        z = self.features(batch.x)
        figures = classification(self.head(z), batch.y)
        penalty = self.penalty(self.by_domain(z))
        return figures | {"loss": figures["loss"] + self.knob("penalty_weight") * penalty, "penalty": penalty}


class Matching(Erm):
    network: ClassVar[type[Matched]]

    penalty_weight: Weight = 1.0

    def stages(self, context: Context) -> list[Stage]:
        return self._stages(self.network, by_domain=True, knobs={"penalty_weight": self.penalty_weight})

"""The model of the methods that train a backbone with a linear head."""

from torch import Tensor, nn

from cate_sweep.engine.model import Model, Shape


class Classifier(Model):
    """A backbone that turns samples into `n_features` features, with a linear head. A subclass builds the backbone."""

    head: nn.Linear

    def __init__(self, shape: Shape, backbone: nn.Module, n_features: int) -> None:
        super().__init__()
        self.backbone, self.head = backbone, nn.Linear(n_features, shape.n_classes)

    def features(self, x: Tensor) -> Tensor:
        return self.backbone(x)

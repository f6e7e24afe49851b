"""The base of methods that learn from labels alone, which may be the target's or those of a source corpus."""

from typing import Any, Literal

from cate_sweep.engine.model import Model
from cate_sweep.engine.stage import Stage
from cate_sweep.methods.network import NetworkMethod


class SupervisedMethod(NetworkMethod):
    """A network of one stage. With `train_on: source` it learns from the source's labels, and not from the target's."""

    train_on: Literal["target", "source"] = "target"

    def _stages(self, model: type[Model], **fields: Any) -> list[Stage]:
        """Returns the one stage that trains `model`, on the data that `train_on` names."""
        if self.train_on == "source":
            return [self.stage(model, data="source", labelled=True, **fields)]
        return [self.stage(model, **fields)]

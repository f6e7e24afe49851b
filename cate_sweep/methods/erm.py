"""Empirical risk minimisation, the baseline of the domain-generalisation objectives."""

from cate_sweep.engine.stage import Stage
from cate_sweep.methods.method import Context
from cate_sweep.methods.shared.generalization import BackboneClassifier, BackboneMethod


class Erm(BackboneMethod):
    """Cross-entropy alone, on any backbone."""

    def stages(self, context: Context) -> list[Stage]:
        return self._stages(BackboneClassifier, by_domain=context.has_domains)

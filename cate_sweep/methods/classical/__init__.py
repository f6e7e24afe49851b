"""The classical baselines of MOABB, on pyRiemann. It takes seconds to import, so only `make` imports it."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from cate_sweep.data.corpus import Signal
from cate_sweep.engine.stage import Stage
from cate_sweep.estimators import Estimator, fitting_stage
from cate_sweep.methods.method import Context, Method, Positive

Filters = Annotated[int, Field(ge=1, le=1024)]
Metric = Literal["riemann", "logeuclid"]
ClassWeight = Literal["none", "balanced"]


class CspLdaPipeline(Estimator):
    """Covariances, common spatial patterns, the logarithm of each pattern's variance, and LDA."""

    def make(self, covariance: str, n_filters: int) -> Any:
        from pyriemann.spatialfilters import CSP
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
        from sklearn.pipeline import make_pipeline

        from cate_sweep.methods.classical.steps import Covariances, FirstFeatures

        all_filters = CSP(nfilter=self.shape.sample[0])
        return make_pipeline(
            Covariances(covariance), all_filters, FirstFeatures(n_filters), LinearDiscriminantAnalysis()
        )


class TangentSpacePipeline(Estimator):
    """Covariances, mapped to the tangent space at their mean, and logistic regression."""

    def make(self, covariance: str, metric: str, C: float, class_weight: str) -> Any:
        from pyriemann.tangentspace import TangentSpace
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        from cate_sweep.methods.classical.steps import Covariances

        classifier = LogisticRegression(alpha=1 / C, class_weight=None if class_weight == "none" else class_weight)
        return make_pipeline(Covariances(covariance), TangentSpace(metric), classifier)


class MdmPipeline(Estimator):
    """Covariances, classified by the nearest class mean."""

    def make(self, covariance: str, metric: str) -> Any:
        from pyriemann.classification import MDM
        from sklearn.pipeline import make_pipeline

        from cate_sweep.methods.classical.steps import Covariances

        return make_pipeline(Covariances(covariance), MDM(metric))


class XdawnPipeline(TangentSpacePipeline):
    """The tangent-space pipeline, on windows that xDAWN has filtered."""

    def make(self, n_filters: int, **settings: Any) -> Any:  # type: ignore[override]
        from cate_sweep.methods.classical.steps import XdawnWithPrototypes

        pipeline = super().make(**settings)
        pipeline.steps.insert(0, ("xdawn", XdawnWithPrototypes(n_filters)))
        return pipeline


class Classical(Method):
    """A pipeline on the covariances of raw EEG, whose settings are the method's parameters."""

    signal: ClassVar[Signal] = "raw"
    # Covariances ignore offsets and a common factor by themselves. Scaling each channel would change their shrinkage.
    defaults: ClassVar[Mapping[str, Any]] = {"scaling": "none"}
    pipeline: ClassVar[type[Estimator]]

    covariance: Literal["oas", "lwf", "scm"] = "oas"

    def stages(self, context: Context) -> list[Stage]:
        return [fitting_stage(self.pipeline, **self.model_dump())]


class CspLda(Classical):
    """Common spatial patterns and linear discriminant analysis, for changes in band power such as motor imagery."""

    pipeline = CspLdaPipeline

    n_filters: Filters = 6


class TangentSpace(Classical):
    """Logistic regression in the Riemannian tangent space of the covariances."""

    pipeline = TangentSpacePipeline

    metric: Metric = "riemann"
    C: Positive = 1.0
    class_weight: ClassWeight = "none"


class Mdm(Classical):
    """Minimum distance to each class's Riemannian mean of the covariances."""

    pipeline = MdmPipeline

    metric: Metric = "riemann"


class Xdawn(TangentSpace):
    """xDAWN covariances, tangent space and logistic regression, for evoked responses such as the P300."""

    pipeline = XdawnPipeline

    n_filters: Filters = 4

"""Makes a method of a scikit-learn classifier: a class, an instance, or a function that returns one."""

from copy import deepcopy
from typing import Any, ClassVar

from cate_sweep.engine.stage import Stage
from cate_sweep.errors import InputError
from cate_sweep.estimators import Estimator, fitting_stage
from cate_sweep.methods.adapters import Adapter, adapt, defaults_of
from cate_sweep.methods.method import Context
from cate_sweep.source_code import Definition


class UsersEstimator(Estimator):
    """A user's classifier as a model. A subclass holds the class, the function or the instance in `source`."""

    source: ClassVar[Any]
    may_adapt = True

    def make(self, arguments: dict[str, Any], signal: str) -> Any:
        """Returns a new copy of the user's estimator, with these arguments in place of its defaults."""
        source = type(self).source
        if not _is_instance(source):
            copy = deepcopy(source(**arguments))  # a function may return the same steps each time
        else:
            copy = deepcopy(source).set_params(**arguments) if arguments else deepcopy(source)
        if _named(copy, "warm_start", True):  # it would keep what it has learned before, perhaps of the test set
            from sklearn.base import clone

            copy = clone(copy)
        if by_pair := _named(copy, "decision_function_shape", "ovo"):  # AUROC needs a score for each class
            copy.set_params(**dict.fromkeys(by_pair, "ovr"))
        return copy

    def check(self) -> None:
        """Raises `InputError` unless the user's estimator is a classifier with `fit` and `predict`."""
        from sklearn.base import BaseEstimator, is_clusterer, is_regressor

        estimator = self.make(**self.settings)
        has_methods = hasattr(estimator, "fit") and hasattr(estimator, "predict")
        is_other = isinstance(estimator, BaseEstimator) and (is_regressor(estimator) or is_clusterer(estimator))
        if is_other or not has_methods:
            raise InputError(
                f"{type(estimator).__name__} is no classifier. Give a scikit-learn estimator whose predict() returns "
                "classes, or a pipeline that ends with one. A function that returns a network must take n_outputs."
            )

    def reads_vectors(self, estimator: Any) -> bool:
        """Returns whether samples are flattened: features always, and raw EEG if all steps are scikit-learn's own."""
        if self.settings["signal"] == "features":
            return True
        parameters = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
        kinds = [type(part) for part in (estimator, *parameters) if _is_instance(part)]
        return all(kind.__module__.startswith("sklearn.") and kind.__name__ != "FunctionTransformer" for kind in kinds)


class EstimatorMethod(Adapter):
    """The base of the methods that fit a user's classifier."""

    estimator_class: ClassVar[type[UsersEstimator]]

    def stages(self, context: Context) -> list[Stage]:
        return [fitting_stage(self.estimator_class, arguments=self.arguments(), signal=self.signal)]


def makes_estimator(value: object) -> bool:
    """Whether a value is an estimator or its class, or a function, which may return one."""
    return hasattr(value, "fit") or (callable(value) and not isinstance(value, type))


def estimator_method(definition: Definition) -> type[EstimatorMethod]:
    """Returns the method that fits a user's classifier."""
    source = definition.value
    if _is_instance(source):
        defaults = source.get_params() if hasattr(source, "get_params") else {}
    else:
        defaults = defaults_of(source)
    method = adapt(EstimatorMethod, definition, defaults)
    # Under the qualified name of its base, its code is hashed as the base's. `user_code_hash` adds the user's.
    members = {"source": source, "__module__": __name__, "__qualname__": UsersEstimator.__qualname__}
    method.estimator_class = type(definition.name, (UsersEstimator,), members)
    return method


def _named(estimator: Any, parameter: str, value: bool | str) -> list[str]:
    """Returns the full names under which an estimator or its steps have a parameter at this value."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return [name for name, own in parameters.items() if name.split("__")[-1] == parameter and own == value]


def _is_instance(value: object) -> bool:
    """Returns whether a value is an estimator object, rather than a class or a function."""
    return hasattr(value, "fit") and not isinstance(value, type)

"""Fits a pack of estimators. Pipelines that begin with equal steps on the same data fit those steps once."""

import traceback
from bdb import BdbQuit
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from cate_sweep.engine.generators import preserved_generators, seed_generators
from cate_sweep.engine.pack import Arrays, Data, Member, Outcome
from cate_sweep.estimators import saving
from cate_sweep.estimators.model import Estimator, as_inputs
from cate_sweep.estimators.probabilities import log_of, own_probabilities, predicted_probabilities
from cate_sweep.notices import relayed_warnings


class _Inputs(NamedTuple):
    """The samples as they reach one step of a pipeline."""

    train: Any
    validation: Any  # None where there is no validation data
    test: Any

    def map(self, function: Callable[[Any], Any]) -> _Inputs:
        """Returns the result of a function on each part."""
        return _Inputs(*(None if part is None else function(part) for part in self))


@dataclass(eq=False)
class _Fit:
    """One member's estimator while it is being fitted."""

    place: int
    member: Member
    model: Estimator
    estimator: Any

    def __post_init__(self) -> None:
        self.as_vectors = self.model.reads_vectors(self.estimator)
        steps = self.estimator.steps if type(self.estimator) is Pipeline else []
        # The places of the pipeline's transformers, and a key for each that is equal for equal ones.
        self.transformers = [place for place, (_, step) in enumerate(steps[:-1]) if step not in (None, "passthrough")]
        self.keys = [_key(steps[place][1]) for place in self.transformers]
        self.classifier = steps[-1][1] if steps else self.estimator

    def transformer(self, depth: int) -> Any:
        """Returns one of the pipeline's transformers."""
        return self.estimator.steps[self.transformers[depth]][1]

    def replace_transformer(self, depth: int, fitted: Any) -> None:
        """Puts an equal transformer, which is already fitted, in the place of one of the pipeline's."""
        place = self.transformers[depth]
        self.estimator.steps[place] = self.estimator.steps[place][0], fitted


class Fitter:
    """Fits a pack of estimators on one core, and is used like the engine's `Trainer`.

    An error in one estimator becomes the `error` of its own outcome, and the others go on.

    Attributes:
        notices: Sentences for the user, such as the warnings that fitting has raised.

    Example:
        fitter = Fitter([Member(stage, data)], seed=0)
        for share_done in fitter.run():
            ...
        (outcome,) = fitter.outcomes()
    """

    def __init__(self, members: Sequence[Member], seed: int) -> None:
        self._members, self._seed = members, seed
        self._outcomes: dict[int, Outcome] = {}
        self.notices: list[str] = []

    def run(self) -> Iterator[float]:
        """Fits every member, and yields the share that is done from time to time."""
        fits = [fit for place, member in enumerate(self._members) if (fit := self._prepare(place, member))]
        with threadpool_limits(1):  # so that a result does not depend on the number of cores
            for group in _grouped(fits, lambda fit: (id(fit.member.data.x), id(fit.member.data.test), fit.as_vectors)):
                data, as_vectors = group[0].member.data, group[0].as_vectors
                samples = _Inputs(data.x, data.validation[0] if data.validation else None, data.test)
                for _ in self._fit_from(0, group, samples, partial(as_inputs, as_vectors=as_vectors)):
                    yield len(self._outcomes) / len(self._members)

    def checkpoints(self) -> list[Arrays]:
        """Returns no checkpoints, since a fit cannot be resumed."""
        return []

    def outcomes(self) -> list[Outcome]:
        """Returns each member's weights and predictions, or its error."""
        return [self._outcomes[place] for place in range(len(self._members))]

    def _prepare(self, place: int, member: Member) -> _Fit | None:
        """Builds a member's estimator and seeds any unset `random_state`. If that fails, it returns None.

        The error is then stored as the member's outcome.
        """
        with self._isolated([place]):
            model = member.stage.build(member.data.shape, self._seed)
            assert isinstance(model, Estimator)
            estimator = model.make(**model.settings)
            if hasattr(estimator, "get_params"):
                unset = (name for name, value in estimator.get_params().items() if value is None)
                estimator.set_params(**{name: self._seed for name in unset if name.split("__")[-1] == "random_state"})
            return _Fit(place, member, model, estimator)
        return None

    def _fit_from(self, depth: int, fits: list[_Fit], inputs: _Inputs, copy: Callable[[Any], Any]) -> Iterator[None]:
        """Fits the rest of pipelines whose first `depth` steps were equal, and pauses after each pipeline.

        Each step is given its own `copy` of the inputs, since it may change them in place.
        """
        for fit in (fit for fit in fits if len(fit.keys) == depth):
            with self._isolated([fit.place]):
                self._outcomes[fit.place] = self._finish(fit, inputs.map(copy))
            yield
        for group in _grouped((fit for fit in fits if len(fit.keys) > depth), lambda fit: fit.keys[depth]):
            transformer, transformed = group[0].transformer(depth), None
            with self._isolated([fit.place for fit in group]):
                transformed = _fit_transformer(transformer, inputs.map(copy), group[0].member.data.y)
            if transformed:
                for fit in group:
                    fit.replace_transformer(depth, transformer)
                yield from self._fit_from(depth + 1, group, transformed, deepcopy)

    def _finish(self, fit: _Fit, inputs: _Inputs) -> Outcome:
        """Fits a member's classifier, which is its last step, and returns its outcome with its predictions."""
        data, classifier = fit.member.data, fit.classifier
        n_classes = data.shape.n_classes
        classifier.fit(deepcopy(inputs.train), data.y.copy())
        weights = saving.save(fit.estimator) if fit.member.keep_weights else None
        on_train = own_probabilities(classifier, inputs.train, n_classes)
        _, on_validation, on_test = inputs._replace(train=None).map(
            lambda x: predicted_probabilities(classifier, x, n_classes)
        )
        return Outcome(
            weights,
            {name: np.array([value]) for name, value in _metrics(data, on_train, on_validation).items()},
            epoch=1,
            compiled=False,
            stack_size=None,
            predictions=on_test.argmax(1)[None],
            probabilities=on_test,
            validation_probabilities=on_validation,
            adapts_to_test=fit.model.may_adapt and _adapts(fit, on_test),
        )

    @contextmanager
    def _isolated(self, places: list[int]) -> Iterator[None]:
        """Seeds the global generators for the block, and restores them afterwards.

        The block's warnings become notices. Its error is not raised, but stored as the outcome of the members at
        `places`.
        """
        try:
            with preserved_generators(), relayed_warnings(self.notices.append):
                seed_generators(self._seed)
                yield
        except BdbQuit:
            raise
        except Exception, SystemExit:
            self._outcomes |= dict.fromkeys(places, Outcome(None, {}, 0, False, None, error=traceback.format_exc()))


def _adapts(fit: _Fit, on_test: np.ndarray) -> bool:
    """Whether some test samples get other predictions once the rest are replaced with copies of them.

    Those of one predicted class are kept, which moves any statistic of the batch far enough to change even a vote.
    """
    assert fit.member.data.test is not None
    predicted, rows = on_test.argmax(1), np.arange(len(on_test))
    kept = rows[predicted == predicted[0]] if np.ptp(predicted) else rows[: (len(rows) + 1) // 2]
    rows = np.resize(kept, len(rows))
    rows[kept] = kept  # they keep their places, and so any random numbers that they were given
    try:
        again = predicted_probabilities(
            fit.estimator, as_inputs(fit.member.data.test[rows], fit.as_vectors), fit.member.data.shape.n_classes
        )
    except ValueError:  # it could predict the same samples among the others
        return True
    return not np.allclose(again[kept], on_test[kept], atol=1e-4, equal_nan=True)


def _fit_transformer(transformer: Any, inputs: _Inputs, y: np.ndarray) -> _Inputs:
    """Fits a step on the training samples as `Pipeline.fit` does, and returns all samples transformed."""
    if hasattr(transformer, "fit_transform"):
        train = transformer.fit_transform(inputs.train, y.copy())
    else:
        train = transformer.fit(inputs.train, y.copy()).transform(inputs.train)
    return inputs._replace(train=None).map(transformer.transform)._replace(train=train)


def _metrics(data: Data, on_train: np.ndarray, on_validation: np.ndarray | None) -> dict[str, float]:
    """Returns what a network records after an epoch. The loss is the cross-entropy of the training samples."""
    metrics = {"loss": _cross_entropy(data.y, on_train), "train_accuracy": np.mean(on_train.argmax(1) == data.y)}
    if data.validation and on_validation is not None:
        y = data.validation[1]
        accuracy = np.mean(on_validation.argmax(1) == y)
        score = data.score(y, on_validation) if data.score else accuracy
        loss = _cross_entropy(y, on_validation)
        metrics |= {"validation_loss": loss, "validation_accuracy": accuracy, "validation_score": score}
    return metrics


def _cross_entropy(y: np.ndarray, probabilities: np.ndarray) -> float:
    return -log_of(probabilities[np.arange(len(y)), y]).mean()


def _key(value: Any) -> Any:
    """Returns a key that is equal only for equal unfitted steps. An object of an unknown kind equals only itself."""
    if value is None or isinstance(value, bool | int | float | str):
        return type(value), value
    if isinstance(value, list | tuple):
        return type(value), *map(_key, value)
    if isinstance(value, dict):
        return type(value), *map(_key, value.items())
    if hasattr(value, "get_params") and not isinstance(value, type):
        return type(value), _key(vars(value))
    return id(value)


def _grouped(fits: Iterable[_Fit], key: Callable[[_Fit], Hashable]) -> list[list[_Fit]]:
    groups = defaultdict(list)
    for fit in fits:
        groups[key(fit)].append(fit)
    return list(groups.values())

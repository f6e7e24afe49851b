"""A stack: the members of a pack that one step trains together. Without stacking, each member is a stack of one."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from cate_sweep.engine.functional import Tensors
from cate_sweep.engine.history import History
from cate_sweep.engine.learner import Learner
from cate_sweep.engine.model import has_features
from cate_sweep.engine.pack import Arrays, Member, Outcome, Samples, embedded_rows
from cate_sweep.engine.plain import PlainLearner, PlainSteps
from cate_sweep.engine.sampling import DeviceSamples, steps_per_epoch
from cate_sweep.engine.steps import Steps


def epochs_done(member: Member) -> int:
    """Returns the number of epochs that a member had finished at its checkpoint, or 0 if it has none."""
    return int(member.checkpoint["history/epochs"]) if member.checkpoint else 0


class Stack:
    """Feeds its members their batches, evaluates them after each epoch, and keeps their best weights."""

    def __init__(self, members: Sequence[Member], learner: Learner | PlainLearner, steps: Steps | PlainSteps) -> None:
        self._members, self._learner, self._steps = members, learner, steps
        stages, data = [member.stage for member in members], [member.data for member in members]
        like = learner.like
        self._steps_per_epoch = steps_per_epoch(stages[0], data[0].domains)

        def on_device(arrays: Sequence[Samples | None], dtype: torch.dtype = like.dtype) -> DeviceSamples:
            return DeviceSamples([array for array in arrays if array is not None], like.device, dtype)

        self._x, self._y = on_device([each.x for each in data]), on_device([each.y for each in data], torch.long)
        self._other = on_device([each.other for each in data]) if stages[0].companion else None
        self._test = on_device([each.test for each in data]) if data[0].test is not None else None
        validation = [each.validation for each in data if each.validation]
        self._validation = on_device([x for x, _ in validation]) if validation else None
        self._validation_labels = np.array([y for _, y in validation])

        validation_metrics = ["validation_loss", "validation_accuracy", "validation_score"] if validation else []
        self._history = History(stages, [*steps.metrics, *validation_metrics])
        self._totals = like.new_zeros(len(members), len(steps.metrics))
        self._rows_seen = 0
        self._predictions = like.new_zeros(len(members), stages[0].epochs, len(self._test or ()), dtype=torch.int16)
        self._validation_probabilities = np.zeros((len(members), len(self._validation or ()), data[0].shape.n_classes))
        self._restore()
        self._start_epoch()

    @property
    def epochs(self) -> int:
        """The number of epochs that are done."""
        return self._history.epochs

    def step(self, rows: Tensor, other_rows: Tensor, uniform: Tensor, normal: Tensor) -> None:
        """Trains on these rows of each member's data, with these random numbers."""
        samples = [self._x[rows], self._y[rows]]
        if self._other:
            samples.append(self._other[other_rows])
        self._totals.add_(self._learner.step(samples, (uniform, normal)), alpha=len(rows))
        self._rows_seen += len(rows)

    def end_epoch(self) -> None:
        """Evaluates the members, records their metrics, and prepares the next epoch."""
        if self._test:
            self._predictions[:, self.epochs] = self._in_chunks(self._learner.logits, self._test).argmax(-1)
        means = (self._totals / self._rows_seen).numpy(force=True)
        metrics = dict(zip(self._steps.metrics, means.T, strict=True))
        if self._validation:
            logits = self._in_chunks(self._learner.logits, self._validation)
            probabilities = logits.softmax(-1).numpy(force=True)
            metrics |= self._validation_metrics(probabilities, logits.log_softmax(-1).numpy(force=True))
        self._history.add_epoch(metrics)
        kept = self._history.choose_epoch(metrics.get("validation_score"), self._members[0].data.keep_best)
        self._learner.keep(kept)
        if self._validation:
            self._validation_probabilities[kept] = probabilities[kept]
        self._start_epoch()

    def checkpoints(self) -> Iterator[Arrays]:
        """Yields each member's state, or an empty dict if it cannot be saved. Call it only between two epochs."""
        state = self._state()
        for place in range(len(self._members)):
            own = {name: tensor[place].numpy(force=True).copy() for name, tensor in state.items()}
            learned = self._learner.checkpoint(place)
            yield own | learned if learned else {}

    def histories(self) -> list[Arrays]:
        """Returns each member's metrics in the epochs so far."""
        return [self._history.of_member(place) for place in range(len(self._members))]

    def outcomes(self) -> Iterator[Outcome]:
        """Yields each member's outcome."""
        evaluated = self._evaluate()
        for place, member in enumerate(self._members):
            own = {name: array[place] for name, array in evaluated.items()}
            if self._test:
                own["predictions"] = own["predictions"][: self._history.last_epoch(place)]
            yield Outcome(
                self._learner.reported_weights(place) if member.keep_weights else None,
                self._history.of_member(place),
                int(self._history.best_epoch[place]),
                self._steps.is_compiled,
                len(self._members) if self._steps.options.stacked else None,
                **own,
            )

    def _start_epoch(self) -> None:
        """Resets the epoch's running totals, updates `alive`, and gives the learner the new learning rates."""
        self._totals.zero_()
        self._rows_seen = 0
        self.alive = self._history.is_training
        self._learner.start_epoch(self._history.lr.tolist(), self.epochs * self._steps_per_epoch)

    def _validation_metrics(self, probabilities: np.ndarray, logarithms: np.ndarray) -> Arrays:
        """Returns each member's validation loss, accuracy and score, from probabilities and their logarithms."""
        losses = -np.take_along_axis(logarithms, self._validation_labels[..., None], -1).mean((1, 2))
        accuracies = (probabilities.argmax(-1) == self._validation_labels).mean(-1)
        scores = accuracies.copy()
        for place, member in enumerate(self._members):
            if member.data.score:
                scores[place] = member.data.score(self._validation_labels[place], probabilities[place])
        return {"validation_loss": losses, "validation_accuracy": accuracies, "validation_score": scores}

    def _evaluate(self) -> Arrays:
        """Returns the fields of an outcome that describe the validation and test samples, for all members."""
        found: Tensors = {}
        if self._test:
            found["predictions"] = self._predictions
            found["probabilities"] = self._in_chunks(self._learner.probabilities, self._test, reported=True)
            if any(member.embed and has_features(member.stage.model) for member in self._members):
                rows = torch.as_tensor(embedded_rows(len(self._test)), device=self._totals.device)
                found["embeddings"] = self._in_chunks(self._learner.features, self._test, rows, reported=True)
        arrays = {name: tensor.numpy(force=True) for name, tensor in found.items()}
        if self._validation:
            arrays["validation_probabilities"] = self._validation_probabilities
        return arrays

    def _in_chunks(
        self, function: Callable[[Tensor], Tensor], x: DeviceSamples, rows: Tensor | None = None, reported: bool = False
    ) -> Tensor:
        """Applies one of the learner's functions to some rows of the samples, or to all, a few at a time."""
        if rows is None:
            rows = torch.arange(len(x), device=self._totals.device)
        with self._learner.evaluating(reported):
            return torch.cat([function(x[chunk]) for chunk in rows.split(self._steps.evaluation_rows)], 1)

    def _state(self) -> Tensors:
        """Returns all that training changes outside the learner. Writing to these tensors changes the stack."""
        groups = {
            "history": {name: torch.from_numpy(array) for name, array in self._history.state.items()},
            "evaluation": {"test": self._predictions, "validation": torch.from_numpy(self._validation_probabilities)},
        }
        return {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}

    def _restore(self) -> None:
        """Loads the checkpoint of each member that has one."""
        for place, member in enumerate(self._members):
            if member.checkpoint:
                self._learner.restore(place, member.checkpoint)
                for name, tensor in self._state().items():
                    tensor[place] = torch.tensor(member.checkpoint[name])

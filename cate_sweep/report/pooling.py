"""Metrics pooled over subjects, for tasks such as patients against controls, where a test set has only one class."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from cate_sweep.metrics import score, scores_without
from cate_sweep.store import Results

_MOST_GROUPS = 40  # The jackknife divides the subjects into at most this many groups, and leaves out each in turn.


class Predictions(NamedTuple):
    """The predictions for the test samples of any number of subjects, with one entry for each sample."""

    subject: np.ndarray  # This is the subject's number within the pool.
    label: np.ndarray  # This is the index of the true class.
    probabilities: np.ndarray


@dataclass(frozen=True)
class Pool:
    """The stored predictions of one task. Its methods take trials of one config, and average over their seeds."""

    n_classes: int
    probabilities: dict[str, np.ndarray]  # The keys are trial ids.
    labels: dict[str, np.ndarray]  # The keys are trial ids.
    subject_labels: dict[str, np.ndarray]  # For each subject, these are the test labels of one of its trials.

    @classmethod
    def joined(cls, pools: list[Pool]) -> Pool:
        """Returns one pool with the predictions of all of these."""
        return cls(
            pools[0].n_classes,
            {trial: own for pool in pools for trial, own in pool.probabilities.items()},
            {trial: own for pool in pools for trial, own in pool.labels.items()},
            {subject: own for pool in pools for subject, own in pool.subject_labels.items()},
        )

    def by_window(self, trials: pd.DataFrame, metric: str) -> float:
        """Returns the metric of all the test windows together."""
        return _mean(self._score(metric, each.label, each.probabilities) for each in self._by_seed(trials))

    def by_subject(self, trials: pd.DataFrame, metric: str) -> float:
        """Returns the metric of one prediction for each subject: the mean probabilities of its windows."""
        scores = []
        for subject, label, probabilities in self._by_seed(trials):
            means = pd.DataFrame(probabilities).groupby([subject, label]).mean()
            scores.append(self._score(metric, means.index.get_level_values(1).to_numpy(), means.to_numpy()))
        return _mean(scores)

    def pseudo_values(self, trials: pd.DataFrame, metric: str) -> pd.Series:
        """Returns the jackknife's pseudo-values of `by_window`, which replace subjects' scores in intervals and tests.

        Their mean is the pooled metric, and their spread is its uncertainty over subjects. There is one for each group
        of subjects, indexed by the group's first subject. If leaving out some group makes the metric undefined, the
        result holds only the pooled metric.
        """
        seeds, names = self._by_seed(trials), list(self._numbers)
        groups = np.unique([self._numbers.get(subject, 0) % _MOST_GROUPS for subject in trials["subject"]])
        by_seed = [
            list(scores_without(metric, label, probabilities, subject % _MOST_GROUPS, [-1, *groups]))
            for subject, label, probabilities in seeds
        ]
        means = np.mean(by_seed, axis=0) if by_seed else np.full(1 + len(groups), np.nan)
        whole, left_out = means[0], means[1:]
        if np.isnan(left_out).any():
            return pd.Series({names[groups[0]]: whole})
        return pd.Series(whole + (len(groups) - 1) * (left_out.mean() - left_out), [names[group] for group in groups])

    def largest_class(self, subjects: Iterable[str], by_window: bool) -> float:
        """Returns the share of the commonest class, among these subjects or among their windows."""
        known = [self.subject_labels[subject] for subject in subjects if subject in self.subject_labels]
        counts = [np.bincount(own, minlength=self.n_classes) / (1 if by_window else len(own)) for own in known]
        return float(np.sum(counts, axis=0).max() / np.sum(counts)) if counts else float("nan")

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """A number for each subject, given in order of class, so that the jackknife's groups are stratified."""
        ordered = sorted(self.subject_labels, key=lambda subject: self.subject_labels[subject][0])
        return {subject: number for number, subject in enumerate(ordered)}

    def _by_seed(self, trials: pd.DataFrame) -> list[Predictions]:
        """Returns the trials' predictions, joined for each seed.

        The list is empty if some subject's labels are unknown, because all of its trials diverged.
        """
        if not set(trials["subject"]) <= self.subject_labels.keys():
            return []
        by_seed = []
        for _, own in trials.groupby("seed"):
            each = map(self._of_trial, own["trial_id"], own["subject"], strict=True)
            by_seed.append(Predictions(*map(np.concatenate, zip(*each, strict=True))))
        return by_seed

    def _of_trial(self, trial_id: str, subject: str) -> Predictions:
        """Returns one trial's predictions. A diverged trial gets probabilities that are wrong for every sample."""
        label = self.labels.get(trial_id, self.subject_labels[subject])
        probabilities = self.probabilities.get(trial_id)
        if probabilities is None:  # it diverged, and so counts as wrong throughout
            probabilities = 1 - np.eye(self.n_classes)[label]
        return Predictions(np.full(len(label), self._numbers[subject]), label, probabilities)

    @staticmethod
    def _score(metric: str, label: np.ndarray, probabilities: np.ndarray) -> float:
        """Returns the metric, or NaN unless the labels hold at least two classes."""
        return score(metric, label, probabilities) if len(label) and np.ptp(label) else float("nan")


def load_pools(results: Results, frames: list[pd.DataFrame]) -> dict[str, Pool]:
    """Returns a pool for each task in which most test sets have one class. `frames` hold the trials to read."""
    trials = pd.concat(frame[["trial_id", "task", "subject", "majority_share"]].dropna() for frame in frames)
    has_one_class = trials["majority_share"].eq(1).groupby(trials["task"]).mean() > 0.5
    pools = {}
    for task in results.plan.manifest.tasks:
        if has_one_class.get(task.name):
            own = trials[trials["task"] == task.name]
            table = results.table("predictions", ["label", "probabilities"], own["trial_id"])
            label = pd.Index(task.classes).get_indexer(table["label"].to_pandas())
            every = pc.list_flatten(table["probabilities"]).to_numpy().reshape(len(table), len(task.classes))
            rows = table.select(["trial_id"]).to_pandas().groupby("trial_id").indices
            labels = {trial: label[places] for trial, places in rows.items()}
            subjects = {subject: labels[trial] for trial, subject in zip(own["trial_id"], own["subject"], strict=True)}
            pools[task.name] = Pool(
                len(task.classes), {trial: every[at] for trial, at in rows.items()}, labels, subjects
            )
    return pools


def _mean(values: Iterable[float]) -> float:
    """Returns the mean, or NaN if there are no values."""
    values = list(values)
    return sum(values) / len(values) if values else float("nan")

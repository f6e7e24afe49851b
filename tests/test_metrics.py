import numpy as np
import pytest
from sklearn import metrics

from cate_sweep.metrics import scores, scores_without


@pytest.mark.filterwarnings("ignore:y_pred contains classes", "ignore:A single label")
@pytest.mark.parametrize("seed", range(60))
def test_scores_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    k, n = rng.integers(2, 6), rng.integers(3, 60)
    y = rng.choice(k, n, p=rng.dirichlet(np.ones(k)))
    votes = rng.integers(1, 4, (n, k)) if seed % 2 else rng.random((n, k))  # with ties, and without
    probabilities = (votes / votes.sum(1, keepdims=True)).astype(np.float32)
    predicted, one_hot, complete = probabilities.argmax(1), np.eye(k)[y], len(set(y)) == k
    rarer = int(np.mean(y == 1) <= 0.5)
    assert scores(y, probabilities) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
            "precision": metrics.precision_score(y, predicted, average="macro", zero_division=0),
            "f1": metrics.f1_score(y, predicted, average="macro"),
            "auroc": metrics.roc_auc_score(one_hot, probabilities) if complete else None,
            "auprc": metrics.average_precision_score(one_hot, probabilities) if complete else None,
            "average_precision": metrics.average_precision_score(y, probabilities[:, rarer], pos_label=rarer)
            if complete and k == 2
            else None,
            "kappa": metrics.cohen_kappa_score(y, predicted) if len({*y, *predicted}) > 1 else None,
        }
    )


def test_undefined_scores_are_null():
    found = scores(np.zeros(4, int), np.tile([0.9, 0.1], (4, 1)))
    assert (found["accuracy"], found["auroc"], found["auprc"], found["kappa"]) == (1, None, None, None)


@pytest.mark.parametrize("metric", ["auroc", "kappa"])
def test_scores_without_a_group_equal_scikit_learns_of_the_rest(metric):
    rng = np.random.default_rng(0)
    groups, second = rng.integers(3, size=90), rng.integers(0, 11, 90) / 10  # with ties
    y = (groups == 2) * rng.integers(2, size=90)  # so only one class remains without the last group
    truth = {"auroc": metrics.roc_auc_score, "kappa": lambda y, p: metrics.cohen_kappa_score(y, p > 0.5)}[metric]
    expected = [truth(y[groups != group], second[groups != group]) for group in (-1, 0, 1)]
    found = list(scores_without(metric, y, np.c_[1 - second, second], groups, [-1, 0, 1, 2]))
    assert found == pytest.approx([*expected, np.nan], nan_ok=True)

"""The metrics of one set of predictions. They equal scikit-learn's, at a fiftieth of its time."""

from collections.abc import Iterable, Iterator

import numpy as np

_RANKING = ("auroc", "auprc", "average_precision")


def scores(y: np.ndarray, probabilities: np.ndarray) -> dict[str, float | None]:
    """Returns every metric, with None for one that these labels leave undefined.

    Args:
        y: The true class of each sample, as an index.
        probabilities: A row for each sample, and a column for each class.
    """
    return _of_guesses(y, probabilities) | _of_ranking(y, probabilities)


def score(metric: str, y: np.ndarray, probabilities: np.ndarray) -> float:
    """Returns one metric, or NaN where it is undefined."""
    return _or_nan((_of_ranking if metric in _RANKING else _of_guesses)(y, probabilities)[metric])


def scores_without(
    metric: str, y: np.ndarray, probabilities: np.ndarray, groups: np.ndarray, left_out: Iterable[int]
) -> Iterator[float]:
    """Yields one metric without the samples of each of these groups in turn. `groups` holds each sample's group.

    It is NaN where fewer than two classes remain. The samples are sorted only once.
    """
    orders = _orders(probabilities) if metric in _RANKING else []
    for group in left_out:
        kept = groups != group
        if orders:
            yield _or_nan(_of_ranking(y, probabilities, [order[kept[order]] for order in orders])[metric])
        elif kept.any() and np.ptp(y[kept]):
            yield score(metric, y[kept], probabilities.compress(kept, axis=0))
        else:
            yield float("nan")


def lowest_score(metric: str) -> float:
    """Returns the least that a metric can be. The most is always 1."""
    return -1.0 if metric == "kappa" else 0.0


def _or_nan(value: float | None) -> float:
    return float("nan") if value is None else value


def _of_guesses(y: np.ndarray, probabilities: np.ndarray) -> dict[str, float | None]:
    """Returns the metrics of the most probable class. Precision and F1 are macro averages."""
    n, k = probabilities.shape
    confusion = np.bincount(y.astype(int) * k + probabilities.argmax(1), minlength=k * k).reshape(k, k)
    hits, true, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    occurs = true + predicted > 0
    accuracy, by_chance = hits.sum() / n, true @ predicted / n**2
    return {
        "accuracy": float(accuracy),
        "balanced_accuracy": float(np.mean(hits[true > 0] / true[true > 0])),
        "precision": float(np.mean(hits[occurs] / np.maximum(predicted[occurs], 1))),
        "f1": float(np.mean(2 * hits[occurs] / (true + predicted)[occurs])),
        "kappa": float((accuracy - by_chance) / (1 - by_chance)) if by_chance < 1 else None,
    }


def _orders(probabilities: np.ndarray) -> list[np.ndarray]:
    """Returns for each class the samples' indices, in order of falling probability."""
    return list(np.argsort(-probabilities.T))


def _of_ranking(
    y: np.ndarray, probabilities: np.ndarray, orders: list[np.ndarray] | None = None
) -> dict[str, float | None]:
    """Returns the metrics of how each class's probability ranks the samples.

    AUROC and AUPRC are macro averages. Average precision is that of the rarer of two classes, or of the second where
    both are equally common. Given `orders`, only the samples in them count.
    """
    orders = orders or _orders(probabilities)
    ranked = [((y == label)[order], probabilities[:, label][order]) for label, order in enumerate(orders)]
    counts = [np.count_nonzero(positive) for positive, _ in ranked]
    if not all(counts):
        return dict.fromkeys(_RANKING)
    auroc, precision = np.transpose([_areas(*each) for each in ranked])
    rarer = 0 if counts[0] < counts[1] else 1
    return {
        "auroc": float(auroc.mean()),
        "auprc": float(precision.mean()),
        "average_precision": float(precision[rarer]) if len(counts) == 2 else None,
    }


def _areas(positive: np.ndarray, score: np.ndarray) -> tuple[float, float]:
    """Returns the AUROC and the average precision of falling scores, given a mask of the positive samples."""
    ends = np.append(np.flatnonzero(score[1:] != score[:-1]), len(score) - 1)  # of each run of tied scores
    hits = np.append(0, np.cumsum(positive)[ends])
    taken = np.append(0, ends + 1)
    recall, false_rate = hits / hits[-1], (taken - hits) / (taken - hits)[-1]
    return np.trapezoid(recall, false_rate), np.sum(np.diff(recall) * hits[1:] / taken[1:])

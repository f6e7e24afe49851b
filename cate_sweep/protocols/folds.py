"""Dealing units, such as clips, recordings, sessions or subjects, into stratified folds."""

import numpy as np

_SHUFFLE_SEED = 42  # MOABB's default


def strata(counts: np.ndarray) -> np.ndarray:
    """Numbers the units by the set of classes of which each holds a fair share, in order of first appearance.

    `counts` holds the number of clips in each unit (a row) of each class (a column).
    """
    has_class = counts / counts.sum(axis=1, keepdims=True) >= 0.5 * counts.sum(axis=0) / counts.sum()
    _, first, kinds = np.unique(np.packbits(has_class, axis=1), axis=0, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[kinds.ravel()]


def stratified_folds(stratum: np.ndarray, n_folds: int, shuffle: bool = False) -> np.ndarray:
    """Returns each unit's fold, from 0, exactly as scikit-learn's `StratifiedKFold` does, without its slow import."""
    rng, ordered = np.random.RandomState(_SHUFFLE_SEED), np.sort(stratum)
    folds = np.empty(len(stratum), int)
    for each in range(ordered[-1] + 1):
        own = np.sort(np.flatnonzero(ordered == each) % n_folds)
        if shuffle:
            rng.shuffle(own)
        folds[stratum == each] = own
    return folds


def complete_folds(counts: np.ndarray, most: int, shuffle: bool = False) -> np.ndarray | None:
    """Returns each unit's fold, in as many folds up to `most` as can each hold every class. None if two cannot.

    A test set that lacks a class would let a model that always names the commonest class score above chance.
    """
    stratum = strata(counts)
    for n_folds in range(min(most, np.count_nonzero(counts, axis=0).min()), 1, -1):
        folds = stratified_folds(stratum, n_folds, shuffle)
        if all(counts[folds == fold].any(axis=0).all() for fold in range(n_folds)):
            return folds
    return None


def count_table(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Counts the entries of each group (a row) with each label (a column). Both are sorted, and none is empty."""
    rows, columns = (np.unique(values, return_inverse=True)[1] for values in (groups, labels))
    shape = rows.max() + 1, columns.max() + 1
    return np.bincount(np.ravel_multi_index((rows, columns), shape), minlength=np.prod(shape)).reshape(shape)

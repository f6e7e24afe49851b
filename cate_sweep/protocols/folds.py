"""Assigns units, such as clips, recordings, sessions or subjects, to stratified folds."""

import numpy as np

_SHUFFLE_SEED = 42  # This is MOABB's default seed.


def strata(counts: np.ndarray) -> np.ndarray:
    """Returns each unit's stratum, numbered from 0 in order of first appearance.

    `counts` holds the number of clips in each unit (a row) of each class (a column). Units with the same set of classes
    share a stratum. A class counts if its share of the unit is at least half of its overall share.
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
    """Returns each unit's fold, using as many folds as can each hold every class, up to `most`.

    Returns None if even two folds cannot. A test set that lacks a class would let a model that always predicts the
    commonest class score above chance. `counts` is as for `strata`.
    """
    stratum = strata(counts)
    for n_folds in range(min(most, np.count_nonzero(counts, axis=0).min()), 1, -1):
        folds = stratified_folds(stratum, n_folds, shuffle)
        if all(counts[folds == fold].any(axis=0).all() for fold in range(n_folds)):
            return folds
    return None


def count_table(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the number of entries of each group (a row) with each label (a column), both in sorted order."""
    rows, columns = (np.unique(values, return_inverse=True)[1] for values in (groups, labels))
    shape = rows.max() + 1, columns.max() + 1
    return np.bincount(np.ravel_multi_index((rows, columns), shape), minlength=np.prod(shape)).reshape(shape)

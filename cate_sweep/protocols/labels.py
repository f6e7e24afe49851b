"""Labels as class indices, either true or shuffled."""

from collections.abc import Sequence

import numpy as np

from cate_sweep.preprocessing.samples import SampleFormat, starts


def class_indices(view: SampleFormat, rows: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Returns the class of each sample in these rows, as its place in `classes`."""
    names, order = view.corpus.label[view.first_rows(rows)], np.argsort(classes)
    return order[np.searchsorted(classes, names, sorter=order)].astype(np.int16)


def shuffled(view: SampleFormat, rows: np.ndarray, classes: Sequence[str], rng: np.random.Generator) -> np.ndarray:
    """Returns the samples' class indices, permuted among the largest units that have one label each.

    Those units are subjects, recordings or clips. Each true class gets an even share of every label: a free
    permutation of a few clips often agrees with the truth by luck, and the model would then learn the real classes.
    """
    corpus, labels, first_rows = view.corpus, class_indices(view, rows, classes), view.first_rows(rows)
    for columns in [corpus.subject], [corpus.recording], [corpus.recording, corpus.clip]:
        units = starts(first_rows, *columns)
        if len(units) == len(starts(first_rows, *columns, corpus.label)):
            break
    true = labels[units]
    counts = np.bincount(true)
    # Interleave the labels evenly, then hand them out in that order to the units, sorted by their true class.
    places = [(np.arange(count) + rng.random()) / count for count in counts if count]
    dealt = np.sort(true)[np.argsort(np.concatenate([np.empty(0), *places]))]
    permuted = np.empty_like(true)
    permuted[np.lexsort([rng.random(len(true)), true])] = dealt
    return np.repeat(permuted, np.diff(units, append=len(labels)))

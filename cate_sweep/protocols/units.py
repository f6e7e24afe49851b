"""Finds the units of one subject's data: the groups of windows that must stay on one side of a split.

Windows that share a clip, a recording or a stretch of time also share its noise. Where that unit has one class, a
model can predict the class by recognising the unit, and scores highly on data with no class signal at all.
"""

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.preprocessing.samples import starts
from cate_sweep.protocols.folds import count_table


def find_units(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    """Returns the number of each row's unit. Units are numbered from 1, in the order of the rows.

    The units are recordings where those differ in their classes. Otherwise they are clips, joined into stretches
    where the classes were recorded in blocks.
    """
    clips = starts(rows, corpus.recording, corpus.clip)
    recording, label = corpus.recording[rows[clips]], corpus.label[rows[clips]]
    begins_unit = np.diff(recording, prepend=-1) != 0
    if not _recording_predicts_class(count_table(recording, label)):
        by_recording = np.split(label, np.flatnonzero(begins_unit)[1:])
        begins_unit = np.concatenate([_begins_unit(own) for own in by_recording])
    return np.repeat(np.cumsum(begins_unit), np.diff(clips, append=len(rows)))


def _recording_predicts_class(counts: np.ndarray) -> bool:
    """Returns whether knowing a clip's recording says much about its class.

    `counts` holds the number of clips in each recording (a row) of each class (a column).
    """
    if min(counts.shape) == 1:
        return counts.shape[1] == 1
    others = counts.sum(axis=1, keepdims=True) - counts
    overlap = np.minimum(counts / counts.sum(axis=0), others / others.sum(axis=0)).sum(axis=0)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    chi_square, freedom = np.sum((counts - expected) ** 2 / expected), (len(counts) - 1) * (counts.shape[1] - 1)
    # The overlap detects strong differences with few clips, and the chi-square test milder ones with many.
    return bool(overlap.min() <= 0.5 or chi_square > freedom + 5 * np.sqrt(2 * freedom))


def _begins_unit(labels: np.ndarray) -> np.ndarray:
    """Returns whether each clip of one recording begins a unit, given the clips' labels in order.

    Consecutive clips of a class form one unit if that class was recorded in blocks. In a random order, such neighbours
    are a coincidence that a model cannot exploit, so each clip is its own unit.
    """
    begins_run = np.append(True, labels[1:] != labels[:-1])
    _, classes, n_clips = np.unique(labels, return_inverse=True, return_counts=True)
    n_runs, n = np.bincount(classes[begins_run]), len(labels)
    # The runs test of Wald and Wolfowitz, for each class against the rest.
    n_clips, n_others = n_clips.astype(float), n - n_clips
    expected = n_clips * (n_others + 1) / n
    variance = n_clips * (n_clips - 1) * n_others * (n_others + 1) / (n**2 * max(n - 1, 1))
    if np.diff(np.flatnonzero(begins_run), append=n).min() > 1:
        return begins_run
    comes_in_blocks = (n_runs == 1) | (n_runs < expected - 3 * np.sqrt(variance))
    return begins_run | ~comes_in_blocks[classes]

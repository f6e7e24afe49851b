"""Holding out whole clips. Windows of one clip are near copies, so a clip is never shuffled across a split."""

import math
from typing import NamedTuple

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.errors import InputError
from cate_sweep.preprocessing.samples import starts


class Holdout(NamedTuple):
    kept: np.ndarray
    held: np.ndarray
    cut_in_recording: bool = False


def hold_out(corpus: Corpus, rows: np.ndarray, share: float, by_class: bool = True) -> Holdout:
    """Of one subject's rows, holds out the last clips of each class, or else as many of the last clips of all."""
    if not share:
        return Holdout(rows, rows[:0])
    clips = np.split(rows, starts(rows, corpus.session, corpus.clip)[1:])
    labels = corpus.label[[clip[0] for clip in clips]]
    whole, last, cut = [], [], []
    for label in np.unique(labels):
        places = np.flatnonzero(labels == label).tolist()
        if len(places) == 1:
            cut.append(_cut_in_time(corpus, clips[places[0]], share))
        else:
            whole += places
            last += places[-min(math.ceil(round(len(places) * share, 9)), len(places) - 1) :]
    if not by_class:
        last = sorted(whole)[len(whole) - len(last) :]
    kept = [clips[place] for place in set(whole) - set(last)] + [division.kept for division in cut]
    held = [clips[place] for place in last] + [division.held for division in cut]
    return Holdout(np.sort(np.concatenate(kept)), np.sort(np.concatenate(held)), bool(cut) or not corpus.clips_known)


def _cut_in_time(corpus: Corpus, clip: np.ndarray, share: float) -> Holdout:
    end = math.floor(round(len(clip) * (1 - share), 9))
    if end < 1 or end + 1 >= len(clip):
        raise InputError(
            f"{corpus.name}: subject {corpus.subject[clip[0]]} has one clip of class '{corpus.label[clip[0]]}' to "
            f"split, with only {len(clip)} windows. Use shorter windows, or leave the subject out with 'subjects'."
        )
    return Holdout(clip[:end], clip[end + 1 :])

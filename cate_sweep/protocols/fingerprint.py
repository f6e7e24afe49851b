"""Naming data by its content, so that other subjects' files can come and go without changing a trial."""

import hashlib
from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np

from cate_sweep.data.corpus import Corpus
from cate_sweep.preprocessing.samples import SampleFormat, starts

_hashes: WeakKeyDictionary[Corpus, np.ndarray] = WeakKeyDictionary()


def row_hashes(corpus: Corpus) -> np.ndarray:
    if corpus not in _hashes:
        digests = b"".join([hashlib.sha256(row).digest() for row in np.ascontiguousarray(corpus.x)])
        _hashes[corpus] = np.frombuffer(digests, "<u8")[::4].copy()
    return _hashes[corpus]


def fingerprint(view: SampleFormat, parts: Iterable[np.ndarray], *details: object) -> str:
    corpus = view.corpus
    layout = view.channels, view.bands, corpus.channels, corpus.bands, view.shape, view.scaling, corpus.simulated
    digest = hashlib.sha256(repr((layout, details)).encode())
    for rows in parts:
        columns = row_hashes(corpus), corpus.session, corpus.clip, corpus.window
        for values in [len(rows)], starts(rows, corpus.subject), *(column[rows] for column in columns):
            digest.update(np.asarray(values).astype("<u8").data)
    return digest.hexdigest()[:16]

"""Labels a new recording or feature table with an exported model."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cate_sweep.data import read_unlabelled
from cate_sweep.data.corpus import Corpus, Signal
from cate_sweep.errors import InputError
from cate_sweep.inference.decoder import Card, Decoder
from cate_sweep.preprocessing.samples import SampleFormat

log = logging.getLogger(__name__)


def predict(
    model: str | Path, recording: str | Path, *, method: str | None = None, events: Sequence[str] | None = None
) -> pd.DataFrame:
    """Labels new EEG with an exported model, reading it in the way that the training data was read.

    Args:
        model: A file that `export` wrote.
        recording: A recording, or a feature table.
        method: For a model of your own method, its file and class, as "my_method.py:MyMethod".
        events: The annotations that start a clip. By default, those of the training data.

    Returns:
        One row for each sample: `subject`, `session`, `clip`, `window`, `predicted`, and `p_<class>` for each class.

    Example:
        cate_sweep.predict("stress.safetensors", "new.edf").predicted.value_counts()
    """
    decoder = Decoder.read(Path(model))
    card, network = decoder.card, decoder.model(method)
    clip = card.clip or ((0, card.window_seconds) if events and card.window_seconds else None)
    signal: Signal = "features" if card.bands else "raw"
    corpus = read_unlabelled(
        recording, signal=signal, window_seconds=card.window_seconds, events=events or card.events, clip=clip
    )
    _check(corpus, card, recording)
    if card.simulated:
        log.warning("%s was trained on simulated data.", model)
    if not decoder.scaler:
        log.warning("This model scales a recording on itself, so it needs all classes in it, as it had in training.")

    view = SampleFormat(corpus, card.channels, card.bands, card.scaling, card.clip_windows, card.kept_windows)
    rows = np.arange(len(corpus.x))
    windows = decoder.scaler(view.windows(rows)) if decoder.scaler else view.scaled_by_recording(rows)
    probabilities = decoder.probabilities(network, view.samples(rows, windows))
    places = {name: getattr(corpus, name)[view.first_rows(rows)] for name in ("subject", "session", "clip", "window")}
    scores = {f"p_{name}": column for name, column in zip(card.classes, probabilities.T, strict=True)}
    return pd.DataFrame({**places, "predicted": np.array(card.classes)[probabilities.argmax(1)], **scores})


def _check(corpus: Corpus, card: Card, path: str | Path) -> None:
    """Refuses new data that lacks the model's channels or bands, or that has another form or rate."""
    if corpus.window_seconds and not card.window_seconds:
        raise InputError(f"{path} is a recording, but the model was trained on a feature table. Give such a table.")
    for kind, needed, found in ("channels", card.channels, corpus.channels), ("bands", card.bands, corpus.bands):
        if lacking := [name for name in needed if name not in found]:
            raise InputError(f"{path} lacks {kind} that the model needs: {', '.join(lacking)}.")
    if not card.bands and (corpus.rate, corpus.x.shape[2]) != (card.rate, card.shape.sample[-1]):
        raise InputError(f"{path} has a rate of {corpus.rate:g} Hz, and the model needs {card.rate:g}. Resample it.")

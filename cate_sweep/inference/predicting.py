"""Labels new EEG, or a feature table, with an exported model."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cate_sweep.data.channels import canonical
from cate_sweep.data.corpus import BANDS, Corpus, Origin
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.data.units import parse_unit
from cate_sweep.errors import InputError
from cate_sweep.inference.decoder import Card, Decoder
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.preprocessing.samples import SampleFormat
from cate_sweep.preprocessing.unlabelled import NewData
from cate_sweep.source_code import name_definition

log = logging.getLogger(__name__)

_USUAL_AMPLITUDE = 20.0  # This many microvolts are assumed where a model does not record its training data's amplitude.


def predict(
    model: str | Path,
    recording: Any,
    *,
    method: Any = None,
    events: Sequence[str] | None = None,
    units: str | None = None,
    sfreq: float | None = None,
    ch_names: Sequence[str] | None = None,
    whole: bool = False,
) -> pd.DataFrame:
    """Labels new EEG with an exported model, which preprocesses it as its training data was.

    Args:
        model: A file that `export` wrote.
        recording: The path of a recording or a feature table, an `mne.io.Raw`, an `mne.Epochs`, or an array of
            microvolts as (clips, channels, times) or (channels, times). It must not be preprocessed yet.
        method: For a model of your own method, its name as in the search space ("my_net.py:Net"), or the class.
        events: The annotations that start a clip. By default, those of the training data.
        units: The unit of the recording's numbers, such as "uV", where its header is wrong.
        sfreq: The rate of an array or of a headset's text export. By default, that of the training data.
        ch_names: The channels of an array. By default, the scalp channels of the training data.
        whole: Whether to label all of a recording, window after window, whatever part of it training used.

    Returns:
        One row for each sample: `subject`, `session`, `clip`, `window`, `predicted`, and `p_<class>` for each class.
        For raw EEG, `start` follows: the seconds into the recording at which the sample begins.

    Example:
        cate_sweep.predict("stress.safetensors", "new.edf").predicted.value_counts()
    """
    decoder = Decoder.read(Path(model))
    name = method if method is None or isinstance(method, str) else name_definition(method)
    card, network = decoder.card, decoder.model(name)
    try:
        stated = FileOptions(units=parse_unit(units) if units else None, sfreq=sfreq)
    except ValueError as error:
        raise InputError(f"'units' {error}.") from None
    data = NewData(recording, stated, card.file_options, events, ch_names, whole)
    if data.is_feature_table and card.bands:
        corpus, channels = _features(data, card), card.channels
    elif card.window_seconds:
        corpus = data.preprocessed(card.origin or _origin_without_preprocessing(card))
        channels = card.channels if card.origin else corpus.channels
    else:
        raise InputError("This model was trained on a feature table, so it cannot read a recording. Give such a table.")
    if card.simulated:
        log.warning("%s was trained on simulated data.", model)
    if not decoder.scaler or corpus.is_aligned:
        log.warning(
            "This model %s each recording by that recording's own statistics. Its predictions hold only if the "
            "recording has all classes in it, as those in training had.",
            "aligns" if corpus.is_aligned else "scales",
        )

    view = SampleFormat(
        corpus, channels, card.bands, card.scaling, card.clip_windows, card.kept_windows, card.keeps_means
    )
    rows = np.arange(len(corpus.x))
    probabilities = decoder.probabilities(network, view.scaled([rows], decoder.scaler)[0])
    places = {name: getattr(corpus, name)[view.first_rows(rows)] for name in ("subject", "session", "clip", "window")}
    scores = {f"p_{name}": column for name, column in zip(card.classes, probabilities.T, strict=True)}
    labels = pd.DataFrame({**places, "predicted": np.array(card.classes)[probabilities.argmax(1)], **scores})
    start = corpus.start[view.first_rows(rows)]
    return labels if np.isnan(start).all() else labels.assign(start=start.round(6))


def _features(data: NewData, card: Card) -> Corpus:
    """Reads a feature table, and raises `InputError` if it lacks a channel or a band that the model needs."""
    corpus = data.features(card.channels)
    for kind, needed, found in ("channels", card.channels, corpus.channels), ("bands", card.bands, corpus.bands):
        if lacking := [name for name in needed if name not in found]:
            raise InputError(
                f"{corpus.name} lacks {kind} that the model needs: {', '.join(lacking)}. Add their columns."
            )
    return corpus


def _origin_without_preprocessing(card: Card) -> Origin:
    """Describes the training data of a model in format 1, or of one that was trained on a corpus's ready features."""
    tmin, tmax = card.clip or (None, None)
    channels = tuple(name if name.startswith("#") else canonical(name) for name in card.channels)
    bands = {band: BANDS[band] for band in card.bands} or None
    parameters = Preprocessing(channels=channels, tmin=tmin, tmax=tmax, window=card.window_seconds, bands=bands)
    return Origin(parameters.model_dump_json(), card.events or (), channels, card.rate, tmin, _USUAL_AMPLITUDE)

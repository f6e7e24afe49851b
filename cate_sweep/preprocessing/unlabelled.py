"""Reads new data for `predict`, and preprocesses it as a model's training data was."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.assemble import join
from cate_sweep.data.corpus import Corpus, Origin, Signal
from cate_sweep.data.custom.features import PARQUET_SUFFIXES, read_unlabelled_table
from cate_sweep.data.dataset import RawDataset
from cate_sweep.data.disk import reading
from cate_sweep.data.formats.files import TEXT_SUFFIXES, read_file
from cate_sweep.data.formats.mne_objects import convert, is_mne
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.data.recording import Recording
from cate_sweep.data.units import MAX_RATIO, MICROVOLTS
from cate_sweep.errors import InputError
from cate_sweep.preprocessing.loading import join_features
from cate_sweep.preprocessing.notes import log_notes
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.preprocessing.pipeline import preprocessed
from cate_sweep.preprocessing.recipe import recipe_for


@dataclass(frozen=True)
class NewData:
    """What `predict` was given: a file, a Raw, an Epochs or an array, with what the user says about it."""

    source: Any
    stated: FileOptions  # The user gave these options to `predict`.
    as_in_training: FileOptions  # The model's training files were read with these options.
    events: Sequence[str] | None = None
    ch_names: Sequence[str] | None = None
    whole: bool = False  # Windows fill the recording, whatever events, `tmin` and `tmax` the training data had.

    @property
    def is_feature_table(self) -> bool:
        """Whether the source is a table of features. A text file with a known rate or an OpenBCI header is raw EEG."""
        if not isinstance(self.source, str | Path):
            return False
        path = Path(self.source)
        if path.suffix.lower() in TEXT_SUFFIXES:
            with reading(path), path.open("rb") as file:
                return not (self._options.sfreq or file.read(8) == b"%OpenBCI")
        return path.suffix.lower() in (".xlsx", *PARQUET_SUFFIXES)

    def features(self, channels: tuple[str, ...]) -> Corpus:
        """Reads the feature table for a model of these channels."""
        return join_features(str(self.source), read_unlabelled_table(Path(self.source), channels))

    def preprocessed(self, origin: Origin) -> Corpus:
        """Returns the data preprocessed as the training data that `origin` describes, and logs its notes.

        Each epoch of epoched data is a clip, whatever its event. Raises an InputError if the data is a feature table,
        lacks a channel, seems to be in another unit, or has no events for a model that subtracts a baseline.
        """
        if self.is_feature_table:
            raise InputError(
                f"{self.source}: this model needs raw EEG, not features. If it is a headset's export, add --sfreq."
            )
        parameters = Preprocessing.model_validate_json(origin.parameters)
        recording = self._recording(origin).measured()
        if not self.stated.units:
            _check_scale(recording, origin)
        needed = dict.fromkeys([*(parameters.channels or ()), *(parameters.reference or ())])
        if lacking := [name for name in needed if name not in (*recording.channels, *recording.ears)]:
            raise InputError(
                f"{recording.name} lacks channels that the model needs: {', '.join(lacking)}. If it has them under "
                "other names, rename them. Otherwise train a model on the channels that it has, with 'channels'."
            )
        signal: Signal = "features" if parameters.bands else "raw"
        notes = list(recording.notes)
        if signal == "raw" and not parameters.resample and origin.sfreq not in (None, recording.sfreq):
            parameters = parameters.model_copy(update={"resample": origin.sfreq})
            notes.append(f"{recording.name}: resampled from {recording.sfreq:g} Hz to the model's {origin.sfreq:g} Hz.")
        is_plain = self.whole or isinstance(self.source, np.ndarray)
        events = self.events or recording.default_events or (() if is_plain else origin.events)
        if self.whole and events:
            raise InputError(f"{recording.name}: --whole is for a continuous recording, without --event. Leave it out.")
        # Times count from an event or from the start of a file. The model's do not carry over if only one has events.
        if self.whole or bool(events) != bool(origin.events):
            if parameters.baseline:
                raise InputError("This model subtracts a baseline, so it needs an array of (clips, channels, times).")
            tmin, tmax = recording.default_clip or ((0, parameters.window) if events else (None, None))
            parameters = parameters.model_copy(update={"tmin": tmin, "tmax": tmax})
        if not events and parameters.tmax and parameters.tmax < (seconds := recording.x.shape[-1] / recording.sfreq):
            notes.append(
                f"{recording.name}: only the first {parameters.tmax:g} of its {seconds:g} s are labelled, as in "
                "training. To label all of it, add --whole."
            )
        keys = RawDataset(events={"": tuple(events)} if events else None)
        recipe = recipe_for(recording.name, [recording], keys, parameters, signal, training=False)
        corpus = replace(join(recording.name, list(preprocessed(recipe))), notes=(*recipe.notes, *notes))
        log_notes(corpus)
        return corpus

    @property
    def _options(self) -> FileOptions:
        """The training files' options, overridden by those that the user stated."""
        return self.as_in_training._replace(**{key: value for key, value in self.stated._asdict().items() if value})

    def _recording(self, origin: Origin) -> Recording:
        """Returns the file, MNE object or array as a recording. Raises an InputError for any other source."""
        source, options = self.source, self._options
        if isinstance(source, str | Path):
            return read_file(Path(source), options)
        if is_mne(source):
            if options.stim_channel not in source.ch_names:
                options = options._replace(stim_channel=None)
            return convert(source, f"the {type(source).__name__}", options)
        if isinstance(source, np.ndarray) and source.ndim in (2, 3) and source.dtype.kind in "fiu":
            return self._of_array(origin)
        raise InputError(
            "Give a file, an mne.io.Raw, an mne.Epochs, or an array of microvolts "
            "as (clips, channels, times) or (channels, times)."
        )

    def _of_array(self, origin: Origin) -> Recording:
        """Returns the array as a recording, with the training data's channels and rate unless the user gave others.

        Raises an InputError if the number of channels is wrong, or if the rate is unknown.
        """
        x, names = self.source * MICROVOLTS[self.stated.units or "uV"], self.ch_names or origin.channels
        if x.shape[-2] != len(names):
            raise InputError(
                f"The array has {x.shape[-2]} channels, but should have these {len(names)}: {', '.join(names)}. "
                "Give its channel names with 'ch_names'."
            )
        if not (sfreq := self.stated.sfreq or origin.sfreq):
            raise InputError(
                "The model was trained on recordings of several rates. Give the array's rate with 'sfreq'."
            )
        # The model's channel names are canonical already. Numbers stand in for them, so that none is renamed again.
        names = self.ch_names or [str(number) for number in range(len(names))]
        if x.ndim == 2:
            recording = Recording.from_array(x, sfreq, names, name="the array")
        else:
            recording = Recording.from_clips(
                x, ["clip"] * len(x), sfreq, names, origin.epoch_start or 0, name="the array"
            )
        return recording if self.ch_names else replace(recording, channels=origin.channels)


def _check_scale(recording: Recording, origin: Origin) -> None:
    """Raises an InputError if the recording's amplitude differs from the training data's by a factor of 100 or more."""
    if not (recording.amplitude and origin.amplitude):
        return
    if not 1 / MAX_RATIO < recording.amplitude / origin.amplitude < MAX_RATIO:
        raise InputError(
            f"{recording.name} has an amplitude of {recording.amplitude:.3g} µV, and the model's training data had "
            f"{origin.amplitude:.3g}, so their units must differ. "
            f"State its unit ({', '.join(MICROVOLTS)}) with --units."
        )

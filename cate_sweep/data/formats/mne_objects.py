"""Turns MNE's Raw and Epochs into recordings."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from cate_sweep.data.channels import ChannelChoice, choose_channels
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.data.formats.triggers import trigger_channels, trigger_events
from cate_sweep.data.recording import Event, Recording, Segment
from cate_sweep.data.sessions import Session
from cate_sweep.data.units import MICROVOLTS
from cate_sweep.errors import InputError

MAX_SAMPLES = 10**9  # This limit counts all channels. It is four hours of 64 channels at 1 kHz.
# How EEGLAB, BrainVision and MNE mark the place at which two stretches of EEG were joined.
_SPLICE = re.compile(r"boundary|new segment/.*|edge.*|bad boundary", re.IGNORECASE)


def is_mne(value: object) -> bool:
    """Whether this is a Raw or an Epochs, told without importing MNE."""
    return any(kind.__name__ in ("BaseRaw", "BaseEpochs") for kind in type(value).__mro__)


def from_mne(eeg: Any, *, subject: str = "1", session: Session = 1, label: str = "", name: str = "") -> Recording:
    """Makes a recording of an `mne.io.Raw` or an `mne.Epochs`, with its events and its marks of bad data.

    Args:
        eeg: The Raw or Epochs, in volts. It is not changed.
        subject: Whose EEG it is.
        session: The session's number or name.
        label: The class of all of it, where no events name the classes.
        name: What messages call it, usually its file.

    Example:
        from_mne(mne.io.read_raw("s1.vhdr"), subject="s1", session="pre")
    """
    recording = convert(eeg, name or type(eeg).__name__, FileOptions())
    return replace(recording, subject=subject, session=session, label=label)


def convert(
    eeg: Any, name: str, options: FileOptions, stored_volts: Any = 1.0, not_eeg: Collection[str] = ()
) -> Recording:
    """Makes a recording of a Raw or an Epochs.

    `stored_volts` is what MNE took one of the file's numbers to be, for all channels or for each. `not_eeg` names
    channels that are known not to be EEG.
    """
    names, types = eeg.ch_names, eeg.get_channel_types()
    typed = [at for at, kind in enumerate(types) if kind == "stim"]
    triggers = trigger_channels(name, names, typed, options.stim_channel)
    others = {at for at, kind in enumerate(types) if kind != "eeg" or names[at] in not_eeg}
    choice = choose_channels(name, names, others.union(triggers), options.eeg_channels)
    stored_volts = np.broadcast_to(stored_volts, len(names))
    picks = list(choice.kept)
    factors = MICROVOLTS[options.units] / stored_volts[picks] if options.units else np.full(len(picks), 1e6)
    fields = {
        "name": name,
        "units_stated": bool(options.units),
        "bad_channels": tuple(choice.kept[at] for at in picks if names[at] in eeg.info["bads"]),
    }
    if not hasattr(eeg, "n_times"):
        return _from_epochs(eeg, choice, factors, fields)
    x = microvolts(name, eeg, picks, factors)
    lines = {names[at]: eeg.get_data([at])[0] / (1 if at in typed else stored_volts[at]) for at in triggers}
    pulses, notes = trigger_events(name, lines, eeg.info["sfreq"])
    recording = Recording.of_channels(x, eeg.info["sfreq"], choice, events=tuple(pulses), notes=notes, **fields)
    return with_annotations(recording, annotations_of(eeg))


def microvolts(source: object, raw: Any, picks: Sequence[int], factors: np.ndarray) -> np.ndarray:
    """Returns the picked channels of a Raw as float32, each multiplied by its factor.

    Raises an InputError if the Raw has more than `MAX_SAMPLES` samples.
    """
    if raw.n_times * len(raw.ch_names) > MAX_SAMPLES:
        raise InputError(f"{source}: has over {MAX_SAMPLES:,} samples. Resample it, or split it into shorter files.")
    x = raw.get_data(list(picks))
    with np.errstate(over="ignore"):
        return np.multiply(x, factors[:, None], out=np.empty(x.shape, np.float32), casting="same_kind")


def annotations_of(raw: Any) -> list[Event]:
    """Returns a Raw's annotations, with onsets that count from its first sample."""
    marks = raw.annotations
    columns = (marks.onset - raw.first_time).tolist(), map(str.strip, marks.description), marks.duration.tolist()
    return [Event(*event) for event in zip(*columns, strict=True)]


def with_annotations(recording: Recording, annotations: Iterable[Event]) -> Recording:
    """Adds annotations to a continuous recording, as splices, stretches of bad data, or events.

    Their events replace the recording's own events of the same names, so that no cue counts twice.
    """
    events, bad_spans, cuts = [], list(recording.bad_spans), []
    for event in annotations:
        end = event.onset + event.duration
        if _SPLICE.fullmatch(event.name):
            cuts.append(event.onset)
        elif event.name.lower().startswith("bad"):
            bad_spans.append((event.onset, end))
            if event.name.lower() == "bad_acq_skip":  # nothing was recorded, so no filter should run across it
                cuts += [event.onset, end]
        else:
            events.append(event)
    names = {event.name for event in events}
    events += [event for event in recording.events if event.name not in names]
    # EEGLAB puts a boundary halfway between two samples.
    samples = sorted({int(np.ceil(cut * recording.sfreq - 0.25)) for cut in cuts})
    segments = tuple(piece for each in recording.segments for piece in _split(each, samples, recording.sfreq))
    return replace(recording, events=tuple(events), bad_spans=tuple(bad_spans), segments=segments)


def _split(segment: Segment, cuts: Sequence[int], sfreq: float) -> list[Segment]:
    """Returns the pieces of a segment between the samples in `cuts` that lie inside it."""
    edges = [segment.start, *(cut for cut in cuts if segment.start < cut < segment.stop), segment.stop]
    return [Segment(start, stop, segment.time + (start - segment.start) / sfreq) for start, stop in pairwise(edges)]


def _from_epochs(epochs: Any, choice: ChannelChoice, factors: np.ndarray, fields: dict[str, Any]) -> Recording:
    """Returns the epochs as one recording, each with an event for its name, its code and each of its tags.

    Raises an InputError if there are no epochs.
    """
    if not epochs.preload:
        epochs = epochs.copy().load_data()  # which drops the bad ones
    if not len(epochs):
        raise InputError(f"{fields['name']}: holds no epochs. Leave it out.")
    x = np.hstack(list(epochs.get_data(list(choice.kept)))) * factors[:, None]
    names = {code: name for name, code in epochs.event_id.items()}
    codes = epochs.events[:, 2].tolist()
    # Events keep counting the samples of the Raw after epochs are resampled, and MNE has no public name for its rate.
    onsets = epochs.events[:, 0] / float(np.ravel(epochs._raw_sfreq)[0]) + epochs.tmin
    joined = Recording.of_channels(x, epochs.info["sfreq"], choice, **fields)
    recording = joined.as_epochs([names[code] for code in codes], epochs.tmin, onsets)
    # An epoch can also be asked for by its code, or by one of the tags in a name such as "auditory/left".
    aliases = [
        Event(event.onset, alias)
        for event, code in zip(recording.events, codes, strict=True)
        for alias in {str(code), *event.name.split("/")} - set(epochs.event_id)
    ]
    return replace(recording, events=(*recording.events, *aliases))

"""Decides how a dataset's recordings become rows, and checks the parameters, before any samples are processed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from cate_sweep.data.corpus import Origin, Signal
from cate_sweep.data.dataset import RawDataset
from cate_sweep.data.recording import Recording
from cate_sweep.errors import InputError, suggest
from cate_sweep.preprocessing.features import bands_at, check_bands
from cate_sweep.preprocessing.filters import check_frequencies
from cate_sweep.preprocessing.montage import Montage, montage_of
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.preprocessing.windows import Layout, lay_out


@dataclass(frozen=True)
class Recipe:
    """How each recording of a dataset is to be cut and preprocessed."""

    name: str
    parameters: Preprocessing  # The dataset's defaults are filled in. It has `bands` only if features are wanted.
    montage: Montage
    layouts: list[Layout]  # There is one for each recording that has windows.
    origin: Origin
    notes: list[str]

    @property
    def channels(self) -> tuple[str, ...]:
        """The names of the rows' channels. A filter bank has one for each channel and band."""
        if not self.parameters.filter_bank:
            return self.montage.channels
        bank = self.parameters.filter_bank
        return tuple(f"{channel} {low:g}-{high:g} Hz" for low, high in bank for channel in self.montage.channels)


def recipe_for(
    name: str,
    recordings: Sequence[Recording],
    keys: RawDataset,
    parameters: Preprocessing,
    signal: Signal,
    training: bool = True,
) -> Recipe:
    """Returns the recipe that combines a dataset's `keys` with the parameters of preprocessing, which override them.

    Outside `training`, the channels are given, so a bad one is always repaired, and not every class need occur. Raises
    an InputError if the channels, times, rates, bands or events do not suit the recordings.
    """
    notes: list[str] = []
    classes = [_classes(recording, keys, notes) for recording in recordings]
    montage = montage_of(
        name, recordings, parameters, _subjects_by_class(recordings, classes) if training else None, notes
    )
    changes = _timing(name, recordings, keys, parameters, any(classes), notes)
    changes |= {"channels": montage.channels, "reference": montage.reference or None, "reject": None}
    changes["bands"] = _bands(name, recordings, parameters, changes["window"], notes) if signal == "features" else None
    parameters = parameters.model_copy(update=changes)
    for sfreq, recording in {recording.sfreq: recording for recording in reversed(recordings)}.items():
        check_frequencies(recording.name, sfreq, parameters)
        if signal == "raw" and not parameters.resample and sfreq != recordings[0].sfreq:
            raise InputError(
                f"{recordings[0].name} is sampled at {recordings[0].sfreq:g} Hz and {recording.name} at {sfreq:g} Hz. "
                "Methods on raw EEG need one rate: add 'resample' to params."
            )
    if any(classes):
        _check_events(name, recordings, classes, keys, training, notes)
    if parameters.filters and any(recording.is_epoched for recording in recordings):
        notes.append(f"{name}: comes in epochs, so each is filtered on its own, which distorts its edges.")
    layouts = [lay_out(recording, own, parameters) for recording, own in zip(recordings, classes, strict=True)]
    _check_windows_remain(layouts, needs_every_class=training and bool(keys.events or not any(classes)))
    notes += [note for layout in layouts for note in layout.notes]
    origin = _origin(recordings, classes, montage, parameters)
    return Recipe(name, parameters, montage, [layout for layout in layouts if layout.windows], origin, notes)


def layouts_for(
    name: str, recordings: Sequence[Recording], keys: RawDataset, parameters: Preprocessing
) -> list[Layout]:
    """Returns where `recipe_for` would place each recording's windows, without settling anything else."""
    classes = [_classes(recording, keys, []) for recording in recordings]
    parameters = parameters.model_copy(update=_timing(name, recordings, keys, parameters, any(classes), []))
    layouts = [lay_out(recording, own, parameters) for recording, own in zip(recordings, classes, strict=True)]
    _check_windows_remain(layouts, needs_every_class=bool(keys.events or not any(classes)))
    return layouts


def _classes(recording: Recording, keys: RawDataset, notes: list[str]) -> dict[str, str] | None:
    """Returns the class of each event that starts a clip, or None if the recording is one clip.

    It adds a note if the recording's label and its events disagree on where the class comes from.
    """
    if keys.events:
        if recording.label:
            notes.append(f"{recording.name}: 'events' name the classes, so its 'label' is not used.")
        return {event: label for label, events in keys.events.items() for event in events}
    if recording.label and len(recording.default_events) > 1:
        notes.append(f"{recording.name}: its 'label' is the class of all its epochs, whatever their events.")
    return {event: recording.label or event for event in recording.default_events} or None


def _subjects_by_class(recordings: Sequence[Recording], classes: Sequence[Mapping[str, str] | None]) -> list[set[str]]:
    """Returns the subjects of each class if each subject has only one, as patients and controls do, or else []."""
    groups: dict[str, set[str]] = {}
    for recording, own in zip(recordings, classes, strict=True):
        for label in {own[each.name] for each in recording.events if each.name in own} if own else {recording.label}:
            groups.setdefault(label, set()).add(recording.subject)
    is_between_subjects = sum(map(len, groups.values())) == len(set().union(*groups.values()))
    return list(groups.values()) if len(groups) > 1 and is_between_subjects else []


def _timing(
    name: str,
    recordings: Sequence[Recording],
    keys: RawDataset,
    parameters: Preprocessing,
    has_events: bool,
    notes: list[str],
) -> dict[str, Any]:
    """Returns `tmin`, `tmax` and `window`: the parameters', or else the dataset's, or else its recordings' own.

    Without events, it returns only `window`. It adds a note if epochs differ in span, and raises an InputError if the
    times are missing or contradict each other.
    """
    window = parameters.window or keys.window
    if not has_events:
        if keys.clip or parameters.baseline:
            key = "clip" if keys.clip else "baseline"
            raise InputError(
                f"{name}: '{key}' counts from events. Add them, as in events: [left, right], clip: [0, 4]."
            )
        if (parameters.tmin or 0) < 0:
            raise InputError(
                f"{name} has no 'events', so 'tmin' counts from the start of a file, and cannot be below 0."
            )
        return {"window": window or 1.0}
    if not keys.events and (plain := next((each for each in recordings if not each.default_events), None)):
        raise InputError(f"{plain.name}: is continuous, but other files are in epochs. Name the 'events' of all.")
    own = {recording.default_clip for recording in recordings if recording.default_clip}
    common = (max(start for start, _ in own), min(end for _, end in own)) if own else (None, None)
    if len(own) > 1 and not keys.clip:
        notes.append(f"{name}: its epochs differ in span, so all are cut to {common[0]:g} to {common[1]:g} s.")
    start, end = keys.clip or common
    tmin, tmax = (
        start if parameters.tmin is None else parameters.tmin,
        end if parameters.tmax is None else parameters.tmax,
    )
    if tmin is None or tmax is None:
        raise InputError(f"{name}: 'events' and 'clip' go together, as in events: [left, right], clip: [0, 4].")
    if tmin >= tmax:
        raise InputError(f"{name}: its clips would run from {tmin:g} s to {tmax:g} s. Set 'tmin' before 'tmax'.")
    if window and window > tmax - tmin + 1e-9:
        raise InputError(f"{name}: a 'window' of {window:g} s is longer than its clips, {tmax - tmin:g} s. Shorten it.")
    return {"tmin": tmin, "tmax": tmax, "window": window or tmax - tmin}


def _bands(
    name: str, recordings: Sequence[Recording], parameters: Preprocessing, seconds: float, notes: list[str]
) -> Mapping[str, tuple[float, float]]:
    """Returns the DE bands: the parameters', or else the standard ones that the lowest sampling rate allows.

    It adds a note on standard bands that are left out, and raises an InputError if a band cannot be measured.
    """
    slowest = min(recordings, key=lambda recording: recording.sfreq)
    rate = min(slowest.sfreq, parameters.resample or slowest.sfreq)
    bands = parameters.bands or bands_at(rate)
    check_bands(slowest.name if rate == slowest.sfreq else name, bands, rate, seconds)
    if not parameters.bands and (lacking := [band for band in bands_at(1000) if band not in bands]):
        notes.append(f"{name}: has no band {', '.join(lacking)}, which would reach above half the rate of {rate:g} Hz.")
    return bands


def _check_events(
    name: str,
    recordings: Sequence[Recording],
    classes: Sequence[Mapping[str, str] | None],
    keys: RawDataset,
    training: bool,
    notes: list[str],
) -> None:
    """Adds a note on each recording that has none of the wanted events.

    It raises an InputError instead if the user listed that file, or outside `training`. In `training`, it also raises
    one for an event that no recording has.
    """
    present = [{event.name for event in recording.events} for recording in recordings]
    for recording, wanted, names in zip(recordings, classes, present, strict=True):
        if wanted and names.isdisjoint(wanted):
            finding = f"{recording.name}: has none of the events {', '.join(wanted)}"
            if keys.lists_each_file or not training:
                raise InputError(f"{finding}. {_hint(next(iter(wanted)), names)}")
            notes.append(f"{finding}, and is left out.")
    everywhere = set().union(*present)
    for event in (event for events in (keys.events or {}).values() for event in events):
        if training and event not in everywhere:
            raise InputError(f"{name}: no recording has the event '{event}'. {_hint(event, everywhere)}")


def _hint(event: str, present: set[str]) -> str:
    """Returns advice for an event that was not found: a similar name, or what to do if there are no events at all."""
    if not present:
        return (
            "No annotations, triggers or file of events were found. Name the trigger channel with 'stim_channel', "
            "or label each file in a 'label' column."
        )
    # BrainVision calls the code 1 "Stimulus/S  1", which is too far from it to be suggested otherwise.
    longer = [name for name in sorted(present) if re.search(rf"[/\s]{re.escape(event)}$", name)]
    return f"Did you mean '{longer[0]}'?" if longer else suggest(event, sorted(present))


def _check_windows_remain(layouts: Sequence[Layout], needs_every_class: bool) -> None:
    """Raises an InputError if no window is left or, with `needs_every_class`, if a class has lost all its windows."""
    kept = {window.label for layout in layouts for window in layout.windows}
    for layout in layouts:
        for label, reason in layout.lost.items():
            if not kept or (needs_every_class and label not in kept):
                what = f"no clip of '{label}' is left" if label else "no window is left"
                raise InputError(f"{layout.recording.name}: {what}: {reason}.")


def _origin(
    recordings: Sequence[Recording],
    classes: Sequence[Mapping[str, str] | None],
    montage: Montage,
    parameters: Preprocessing,
) -> Origin:
    """Returns what `predict` needs to preprocess new data in the same way as these recordings."""
    first = recordings[0]
    return Origin(
        parameters=parameters.model_dump_json(exclude_none=True),
        events=tuple(dict.fromkeys(event for own in classes for event in own or ())),
        channels=montage.recorded,
        sfreq=first.sfreq if all(each.sfreq == first.sfreq for each in recordings) else None,
        epoch_start=first.default_clip[0] if first.is_epoched and first.default_clip else parameters.tmin,
        amplitude=median(recording.amplitude for recording in recordings),
    )

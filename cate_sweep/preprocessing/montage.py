"""Decides which channels a dataset's recordings have in common, repairs bad ones, and applies a reference."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from cate_sweep.data.assemble import shared
from cate_sweep.data.channels import canonical, standard_montage
from cate_sweep.data.recording import Recording
from cate_sweep.errors import InputError, suggest
from cate_sweep.preprocessing.parameters import Preprocessing

_SPLINE_CHANNELS = 8  # With fewer known positions, a spline is no better than the mean.
_RARE = 0.1  # A channel that is repaired in at most this share of a class's subjects cannot reveal the class.


@dataclass(frozen=True)
class Montage:
    """The channels of a dataset, and what is done to them."""

    recorded: tuple[str, ...]  # Every recording has these scalp channels.
    channels: tuple[str, ...]  # These are the recorded channels that are kept.
    reference: tuple[str, ...]  # The mean of these channels is subtracted. If empty, the recording's reference stays.
    bad: dict[str, tuple[str, ...]]  # For each subject, these channels are interpolated in all of its recordings.

    def apply(self, recording: Recording) -> np.ndarray:
        """Returns a recording's kept channels as (channels, times), repaired and re-referenced.

        The result may be a read-only view.
        """
        x, names = np.asarray(recording.x), [*recording.channels, *recording.ears]
        bad = [name for name in self.bad.get(recording.subject, ()) if name in (*self.channels, *self.reference)]
        if bad:
            good = tuple(name for name in self.recorded if name not in self.bad[recording.subject])
            x = x.copy()
            x[_places(names, bad)] = _interpolation(good, tuple(bad)) @ x[_places(names, good)]
        kept = x if tuple(names) == self.channels else x[_places(names, self.channels)]
        if not self.reference:
            return kept
        return kept - x[_places(names, self.reference)].mean(axis=0, dtype=np.float64)


def montage_of(
    name: str,
    recordings: Sequence[Recording],
    parameters: Preprocessing,
    groups: Sequence[Collection[str]] | None,
    notes: list[str],
) -> Montage:
    """Works out the montage, and adds a note on each channel that is left out or repaired.

    A channel that is flat or marked bad in one recording is treated alike in all of that subject's recordings.
    Otherwise it would tell a model which recording, and so often which class, a window comes from.

    Where each subject has one class, `groups` are the subjects of each class, and otherwise it is empty. With None, no
    channel is left out for being bad. Raises an InputError if a subject has no usable channel, or if a requested one is
    missing.
    """
    recorded = shared(recordings, "channels", notes)
    causes: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by subject and channel
    for recording in recordings:
        own = causes[recording.subject]
        for cause, channels in ("marked bad", recording.bad_channels), ("flat", recording.flat_channels):
            for channel in (channel for channel in channels if channel in recorded):
                own.setdefault(channel, f"{cause} in {recording.name}")
        if len(own) == len(recorded):
            raise InputError(
                f"{recording.name}: no channel is left that has a signal and is not marked bad. Leave it out."
            )
    useless = [] if groups is None else _too_often_bad(name, recorded, causes, groups, notes)
    recorded = tuple(channel for channel in recorded if channel not in useless)
    channels = chosen_channels(name, "channels", parameters.channels or recorded, recorded, useless)
    reference = _reference(name, recordings, parameters, recorded, useless)
    bad = {subject: tuple(channel for channel in recorded if channel in own) for subject, own in causes.items()}
    for subject, repaired in bad.items():
        notes += [
            f"{name}: interpolated the channel {channel} in all recordings of subject {subject}, "
            f"since it is {causes[subject][channel]}."
            for channel in repaired
            if channel in (*channels, *reference)
        ]
    if dropped := list(dict.fromkeys(channel for recording in recordings for channel in recording.dropped)):
        notes.append(f"{name}: left out the channels {', '.join(dropped)}, which are not scalp EEG.")
    return Montage(recorded, channels, reference, bad)


def _too_often_bad(
    name: str,
    channels: Sequence[str],
    causes: Mapping[str, Mapping[str, str]],
    groups: Sequence[Collection[str]],
    notes: list[str],
) -> list[str]:
    """Returns the channels that are bad in every subject, or in so many of one class that a repair would reveal it.

    It adds a note on each. Raises an InputError if that is true of every channel.
    """
    useless = []
    for channel in channels:
        bad = [subject for subject, own in causes.items() if channel in own]
        marks_a_class = any(len(set(bad).intersection(group)) > _RARE * len(group) for group in groups)
        if len(bad) == len(causes) or marks_a_class:
            useless.append(channel)
            notes.append(
                f"{name}: left out the channel {channel}, which is {causes[bad[0]][channel]}, "
                f"and unusable in {len(bad)} of {len(causes)} subjects."
            )
    if len(useless) == len(channels):
        raise InputError(f"{name}: every channel is flat or marked bad in many subjects. Leave out the worst files.")
    return useless


def chosen_channels(
    name: str, key: str, wanted: Sequence[str], present: Sequence[str], unusable: Sequence[str] = ()
) -> tuple[str, ...]:
    """Returns the canonical names of the channels that a user has listed under `key`.

    Raises an InputError if one is not `present`, or is `unusable`.
    """
    found = []
    for channel in wanted:
        spellings = channel, canonical(channel), channel.upper(), f"#{channel.upper()}"
        if any(spelling in unusable for spelling in spellings):
            raise InputError(
                f"{name}: {channel} is flat or marked bad, and cannot be repaired. Take it out of '{key}'."
            )
        if not (matches := [spelling for spelling in spellings if spelling in present]):
            hint = suggest(channel, [each.lower() for each in present])
            raise InputError(f"{name} has no channel '{channel}' for '{key}' in all of its recordings. {hint}")
        found.append(matches[0])
    return tuple(dict.fromkeys(found))


def _reference(
    name: str,
    recordings: Sequence[Recording],
    parameters: Preprocessing,
    recorded: tuple[str, ...],
    useless: Sequence[str],
) -> tuple[str, ...]:
    """Returns the channels whose mean is the new reference, or none to keep the recordings' own.

    Raises an InputError if a named channel is missing or unusable.
    """
    wanted = parameters.reference
    if wanted is None or wanted == "none":
        return ()
    if wanted == "average":
        return recorded
    ears = [ear for ear in recordings[0].ears if all(ear in recording.ears for recording in recordings)]
    useless = [*useless, *(ear for ear in ears if any(ear in recording.bad_channels for recording in recordings))]
    return chosen_channels(
        name, "reference", [wanted] if isinstance(wanted, str) else wanted, [*recorded, *ears], useless
    )


def _places(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Returns the index in `names` of each wanted name."""
    return [names.index(name) for name in wanted]


@cache
def _interpolation(good: tuple[str, ...], bad: tuple[str, ...]) -> np.ndarray:
    """Returns the weights of the good channels in each bad one: MNE's spherical splines, or else their mean."""
    import mne

    montage = standard_montage()
    known = {name.upper() for name in montage.ch_names}
    sources, targets = ([name for name in names if name in known] for names in (good, bad))
    weights = np.full((len(bad), len(good)), 1 / len(good))
    if targets and len(sources) >= _SPLINE_CHANNELS:
        # Interpolating an identity matrix leaves the weights in its bad rows.
        raw = mne.io.RawArray(np.eye(len(sources) + len(targets)), mne.create_info(sources + targets, 100, "eeg"))
        raw.set_montage(montage, match_case=False).info["bads"] = targets
        splines = raw.interpolate_bads(origin=(0, 0, 0.04)).get_data(targets)[:, : len(sources)]
        weights[_places(bad, targets)] = 0
        weights[np.ix_(_places(bad, targets), _places(good, sources))] = splines
    return weights

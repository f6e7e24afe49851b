"""Finds events on trigger channels, ignoring switching glitches and the release of response buttons."""

from collections.abc import Mapping, Sequence

import numpy as np

from cate_sweep.data.channels import TRIGGER
from cate_sweep.data.recording import Event
from cate_sweep.errors import InputError, suggest

_SETTLING_SECONDS = 0.002  # The bits of a trigger port can take this long to finish switching.
_BUTTON_SECONDS = 2.0  # A code that is held for longer is a state of its own, not a button press added to another code.
_COMBINED = ("STI101", "STI 014", "STI014")  # These channels hold the sum of the other trigger channels.


def trigger_channels(source: object, names: Sequence[str], typed: Sequence[int], named: str | None) -> list[int]:
    """Returns the positions of the channel that the user has `named`, or else of all that seem to hold triggers.

    `typed` are the channels that the file itself calls triggers. Raises an InputError if `named` is not found.
    """
    if named is None:
        return [at for at, name in enumerate(names) if at in typed or TRIGGER.search(name)]
    if places := [at for at, name in enumerate(names) if name.strip().casefold() == named.strip().casefold()]:
        return places[:1]
    raise InputError(f"{source}: has no channel '{named}' for 'stim_channel'. {suggest(named, names)}")


def trigger_events(source: object, lines: Mapping[str, np.ndarray], sfreq: float) -> tuple[list[Event], list[str]]:
    """Returns the events on these channels, and notes on what was ignored.

    A pulse is named by its code. Where several channels are only ever off or on, a pulse is named by its channel. Of
    several channels with codes, only one is read: a combined channel, or else the first.
    """
    # Calibration can leave a code slightly below its whole number.
    codes = {name: np.rint(np.nan_to_num(line)).astype(np.int64) for name, line in lines.items()}
    switches = [name for name, line in codes.items() if name not in _COMBINED and _is_switch(line)]
    if len(codes) == 1 or (len(switches) == 1 and sum(line.any() for line in codes.values()) == 1):
        switches = []
    coded = [name for name in codes if name not in switches and codes[name].any()]
    coded.sort(key=lambda name: name not in _COMBINED)
    events = [Event(sample / sfreq, name) for name in switches for sample, _ in _pulses(codes[name], sfreq)[0]]
    notes = []
    if coded:
        pulses, ignored = _pulses(codes[coded[0]], sfreq)
        events += [Event(sample / sfreq, str(code)) for sample, code in pulses]
        if ignored:
            notes.append(f"{source}: passed over {ignored} glitches or released buttons on the channel {coded[0]}.")
    if len(coded) > 1 and coded[0] not in _COMBINED:
        notes.append(f"{source}: took the triggers from {coded[0]}, not {coded[1]}. Choose with 'stim_channel'.")
    return events, notes


def _is_switch(line: np.ndarray) -> bool:
    """Returns whether a channel takes exactly one value other than 0, so that it is only ever off or on."""
    return len(np.unique(line[line != 0])) == 1


def _pulses(line: np.ndarray, sfreq: float) -> tuple[list[tuple[int, int]], int]:
    """Returns the sample and code of each pulse, and the number of changes ignored as glitches or button releases."""
    starts = np.flatnonzero(np.diff(line, prepend=0))
    # Pad with the silence before and after, so that every run of one value has two neighbours.
    values, lengths = [0, *line[starts].tolist(), 0], [0, *np.diff(starts, append=len(line)).tolist(), 0]
    settling = max(1, _SETTLING_SECONDS * sfreq)
    pulses, ignored, held, held_length, raised = [], 0, 0, 0, set[int]()
    for at, start in enumerate(starts.tolist(), 1):
        value, length, sides = values[at], lengths[at], (at - 1, at + 1)
        is_beside_a_code = any(values[side] and lengths[side] > settling for side in sides)
        if value and length <= settling and is_beside_a_code and _lies_between(value, values[at - 1], values[at + 1]):
            ignored += 1
            continue
        if not value:
            raised.clear()
        elif value in raised and value & held == value and held_length < _BUTTON_SECONDS * sfreq:
            ignored += 1  # A button was released, which uncovered a code that had begun earlier.
        else:
            pulses.append((start, value))
            raised |= {value, value & ~held}
        held, held_length = value, length
    return pulses, ignored


def _lies_between(value: int, before: int, after: int) -> bool:
    """Whether this value can appear briefly while the bits switch, one at a time, from `before` to `after`."""
    return not value & ~(before | after) and not before & after & ~value

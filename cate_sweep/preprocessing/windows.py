"""Decides where in a recording each clip and window lies. It reads events and marks, but no samples."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cate_sweep.data.recording import Event, Recording
from cate_sweep.errors import InputError
from cate_sweep.preprocessing.filters import resampled_length
from cate_sweep.preprocessing.parameters import Preprocessing

_ROUNDING = 0.02  # Another rate may move a window's edge by this many seconds.


class Window(NamedTuple):
    """One window. Samples count from the start of its segment, at the rate after resampling."""

    segment: int
    start: int
    clip: int  # Clips count from 1.
    position: int  # This is the window's index within its clip, from 0.
    label: str
    baseline_start: int
    baseline_stop: int  # It equals `baseline_start` where there is no baseline.


@dataclass(frozen=True)
class Layout:
    """The windows of one recording."""

    recording: Recording
    rate: float
    size: int  # This is the number of samples in a window.
    windows: list[Window]
    notes: list[str]
    lost: dict[str, str]  # For each class that lost a clip, this is the reason for the first loss.
    # For each clip, these are the seconds between which any of a sweep's configs reads it.
    shared_spans: Mapping[int, tuple[float, float]] = field(default_factory=dict)

    def times(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each window's start and stop in its recording, in seconds, widened to include its baseline.

        A clip's first and last window reach as far as any config of the sweep reads that clip. So no config trains or
        validates on samples that another is tested on.
        """
        clock = np.array([self.recording.segments[window.segment].time for window in self.windows])
        spans = np.array([_reach(window, self.size) for window in self.windows]) / self.rate
        start, stop = clock + spans[:, 0], clock + spans[:, 1]
        if self.shared_spans:
            clips = np.array([window.clip for window in self.windows])
            earliest, latest = np.array([self.shared_spans[window.clip] for window in self.windows]).T
            is_first, is_last = np.diff(clips, prepend=0) != 0, np.diff(clips, append=0) != 0
            start = np.where(is_first & (earliest < start - _ROUNDING), earliest, start)
            stop = np.where(is_last & (latest > stop + _ROUNDING), latest, stop)
        return start, stop


def lay_out(recording: Recording, classes: Mapping[str, str] | None, parameters: Preprocessing) -> Layout:
    """Places the windows. `classes` gives the class of each event that starts a clip; without it, all is one clip.

    `parameters` must have its `window`, and with `classes` also its `tmin` and `tmax`.
    """
    placer = _Placer(recording, parameters)
    if classes is None:
        placer.place_whole()
    else:
        placer.place_clips(classes)
    return placer.layout()


def _reach(window: Window, size: int) -> tuple[int, int]:
    """Returns the first sample and the end of the span that covers a window of this size and its baseline."""
    if window.baseline_start == window.baseline_stop:
        return window.start, window.start + size
    return min(window.start, window.baseline_start), max(window.start + size, window.baseline_stop)


class _Placer:
    """Collects one recording's windows, and the reasons for which others are left out."""

    def __init__(self, recording: Recording, parameters: Preprocessing) -> None:
        assert parameters.window
        self.recording, self.parameters = recording, parameters
        self.rate = parameters.resample or recording.sfreq
        self.ratio = self.rate / recording.sfreq
        self.size = round(parameters.window * self.rate)
        if self.size < 2:
            raise InputError(
                f"a window of {parameters.window:g} s is too short. Set 'window' to {2 / self.rate:g} or more."
            )
        self.lengths = [resampled_length(each.stop - each.start, self.ratio) for each in recording.segments]
        self.segment_starts = [segment.start for segment in recording.segments]
        self.onsets = [event.onset for event in recording.events]
        self.windows: list[Window] = []
        self.clips = 0
        self.left_out: defaultdict[str, list[float]] = defaultdict(list)  # the clips' onsets, by reason
        self.shortened: list[float] = []
        self.lost: dict[str, str] = {}

    def place_whole(self) -> None:
        """Treats the recording as one clip, and fills each segment with windows, so that none lies across a splice."""
        recording, self.clips = self.recording, 1
        tmin, tmax = self.parameters.tmin or 0, self.parameters.tmax
        for index, segment in enumerate(recording.segments):
            before = segment.start / recording.sfreq
            first, stop = max(0, round((tmin - before) * self.rate)), self.lengths[index]
            if tmax is not None:
                stop = min(stop, round((tmax - before) * self.rate))
            for start in range(first, stop - self.size + 1, self.size):
                self.windows.append(Window(index, start, 1, len(self.windows), recording.label, 0, 0))
        if not self.windows:
            seconds = min(max(self.lengths) / self.rate, np.inf if tmax is None else tmax) - tmin
            reason = f"{max(seconds, 0):g} s is too short for a window of {self.parameters.window:g} s. Lower 'window'"
            self.lost[recording.label] = reason

    def place_clips(self, classes: Mapping[str, str]) -> None:
        """Places a clip at each event of a class. Events of one class on the same sample are one event.

        Clips that do not fit are recorded as left out. Raises an InputError if two classes have an event on one sample.
        """
        cues: dict[int, Event] = {}
        for event in (event for event in self.recording.events if event.name in classes):
            first = cues.setdefault(round(event.onset * self.recording.sfreq), event)
            if classes[first.name] != classes[event.name]:
                raise InputError(
                    f"{self.recording.name}: the events '{first.name}' and '{event.name}' are both at "
                    f"{event.onset:g} s, so that clip would have two classes. List only one of them in 'events'."
                )
        for event in cues.values():
            self.clips += 1
            if problem := self._place_clip(event, classes[event.name]):
                reason, detail = problem
                self.left_out[reason].append(event.onset)
                self.lost.setdefault(classes[event.name], f"the clip at {event.onset:g} s {detail}")

    def _place_clip(self, event: Event, label: str) -> tuple[str, str] | None:
        """Adds a clip's windows. Where it cannot, returns the reason for a note, and the detail for an error."""
        recording, tmin, tmax = self.recording, self.parameters.tmin, self.parameters.tmax
        assert tmin is not None and tmax is not None
        sample = event.onset * recording.sfreq
        if abs(sample - round(sample)) < 0.01:  # files round their onsets in different ways
            sample = round(sample)
        index = max(0, bisect_right(self.segment_starts, round(sample)) - 1)
        zero = round((sample - self.segment_starts[index]) * self.ratio)
        if recording.is_epoched and recording.default_clip:
            zero = -round(recording.default_clip[0] * self.rate)
        start, length = zero + round(tmin * self.rate), max(self.size, round((tmax - tmin) * self.rate))
        baseline = self._baseline(zero, start, length)
        if self._outlasts_annotation(event, tmin, tmax):
            length = round((event.duration - tmin) * self.rate)
            if length < self.size:
                reason = "holding less than a window before their annotation ends"
                return reason, "holds less than a window before its annotation ends. Shorten 'clip' or 'window'"
            self.shortened.append(event.onset)
        first, stop = _reach(Window(index, start, 0, 0, label, *baseline), length)
        if first < 0 or stop > self.lengths[index]:
            return self._outside(index, first, stop)
        for position in range(length // self.size):
            self.windows.append(Window(index, start + position * self.size, self.clips, position, label, *baseline))
        return None

    def _baseline(self, zero: int, start: int, length: int) -> tuple[int, int]:
        """Returns the baseline's first sample and its end, or (0, 0) without one. `zero` is the event's sample.

        As in MNE, the sample at the end time is included, unless that is the clip's end. Raises an InputError if the
        baseline is empty.
        """
        if self.parameters.baseline is None:
            return 0, 0
        early, late = self.parameters.baseline
        first = start if early is None else zero + int(np.ceil(round(early * self.rate, 6)))
        stop = start + length if late is None else zero + int(np.floor(round(late * self.rate, 6))) + 1
        if early == self.parameters.tmin:
            first = start
        if late == self.parameters.tmax:
            stop = start + length
        if first >= stop:
            raise InputError("'baseline' holds no sample. Give its start and end in seconds, such as [-0.2, 0].")
        return first, stop

    def _outlasts_annotation(self, event: Event, tmin: float, tmax: float) -> bool:
        """Returns whether the clip runs past the end of its event's annotation, and into a later event.

        An annotation shorter than a window is only a cue, and does not limit the clip.
        """
        half = 0.5 / self.recording.sfreq
        if not self.size / self.rate - half <= event.duration < tmax - half:
            return False
        following = bisect_right(self.onsets, event.onset + max(min(tmin, event.duration) - half, half))
        return following < len(self.onsets) and self.onsets[following] < event.onset + tmax - half

    def _outside(self, index: int, first: int, stop: int) -> tuple[str, str]:
        """Returns why a clip does not fit into its segment: the reason for a note, and the detail for an error."""
        early = first < 0
        seconds = (-first if early else stop - self.lengths[index]) / self.rate
        way_on = "Shorten 'clip'" if self.parameters.baseline is None else "Shorten 'clip' or 'baseline'"
        where = f"starts {seconds:g} s before the start" if early else f"runs {seconds:g} s past the end"
        if self.recording.is_epoched:
            return "reaching outside their epoch", f"{where} of its epoch. {way_on}"
        if index == (0 if early else len(self.lengths) - 1):
            return "running past its start or end", f"{where} of the recording. {way_on}"
        return "lying across a pause, a splice or a gap", f"lies across a pause, a splice or a gap. {way_on}"

    def layout(self) -> Layout:
        """Returns the layout without the windows that touch a stretch marked bad, with notes on all losses."""
        name, is_bad = self.recording.name, self._touch_bad_spans()
        notes = [
            f"{name}: left out {len(onsets)} of {self.clips} clips for {reason} ({_at(onsets)})."
            for reason, onsets in self.left_out.items()
        ]
        if self.shortened:
            notes.append(
                f"{name}: ended {len(self.shortened)} clips where their annotation ends ({_at(self.shortened)})."
            )
        if not (self.windows or self.left_out):
            notes += [f"{name}: left out, since {reason.partition('. ')[0]}." for reason in self.lost.values()]
        if counts := Counter(window.label for window, bad in zip(self.windows, is_bad, strict=True) if bad):
            spans = _at([start for start, _ in self.recording.bad_spans])
            notes.append(
                f"{name}: left out {counts.total()} of {len(is_bad)} windows in stretches marked bad ({spans})."
            )
            for label in counts:
                self.lost.setdefault(label, "its windows lie in stretches that are marked bad")
        kept = [window for window, bad in zip(self.windows, is_bad, strict=True) if not bad]
        return Layout(self.recording, self.rate, self.size, kept, notes, self.lost)

    def _touch_bad_spans(self) -> np.ndarray:
        """Returns whether each window, or its baseline, overlaps a stretch that is marked bad."""
        if not (self.windows and self.recording.bad_spans):
            return np.zeros(len(self.windows), bool)
        spans = np.array(sorted(self.recording.bad_spans))
        latest_end = np.concatenate([[-np.inf], np.maximum.accumulate(spans[:, 1])])
        before = np.array([self.segment_starts[window.segment] for window in self.windows]) / self.recording.sfreq

        def touch(samples: list[tuple[int, int]]) -> np.ndarray:
            starts, stops = before + np.array(samples).T / self.rate
            return (latest_end[np.searchsorted(spans[:, 0], stops - 1e-6)] > starts + 1e-6) & (stops > starts)

        own = touch([(window.start, window.start + self.size) for window in self.windows])
        return own | touch([(window.baseline_start, window.baseline_stop) for window in self.windows])


def _at(onsets: list[float]) -> str:
    """Returns a phrase such as "at 2, 6.5 s", which lists at most 20 onsets."""
    listed = ", ".join(f"{onset:g}" for onset in onsets[:20])
    return f"at {listed} s" if len(onsets) <= 20 else f"at {listed} s, and later"

"""A recording: raw EEG with its events, as every reader of raw EEG returns it."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from cate_sweep.data.array_files import ArrayFile, store_array
from cate_sweep.data.channels import ChannelChoice, choose_channels
from cate_sweep.data.epoch_times import epoch_times
from cate_sweep.data.landmarks import landmarks
from cate_sweep.data.sessions import Session, parse_session
from cate_sweep.errors import InputError
from cate_sweep.hashing import digest

_MEASURED_SECONDS = 64  # The amplitude is measured on this many seconds, spread evenly over a recording.
_FLAT = 1e-4  # A channel is flat below this share of the recording's amplitude.


class Event(NamedTuple):
    """An annotation or a trigger. Times are seconds along the recording's samples, so pauses do not count."""

    onset: float
    name: str
    duration: float = 0.0


class Segment(NamedTuple):
    """A run of samples that were recorded without a break. No filter or window reaches across two."""

    start: int
    stop: int
    time: float  # seconds on the recording's own clock at `start`; NaN if that is unknown


@dataclass(frozen=True, eq=False)
class Recording:
    """Raw EEG of one subject and session. Make one with `from_array` or `from_clips`.

    Data that is already cut into epochs is joined end to end, with one segment and one event for each epoch.
    """

    x: np.ndarray | ArrayFile  # float32 microvolts, (channels and then ears, times)
    sfreq: float
    channels: tuple[str, ...]  # canonical names of the scalp channels
    ears: tuple[str, ...] = ()  # further rows of `x`, which serve only as a reference
    name: str = ""  # for messages; usually the file
    subject: str = "1"
    session: Session = 1
    label: str = ""  # This is the class of the whole recording, where no events name the classes.
    events: tuple[Event, ...] = ()
    segments: tuple[Segment, ...] = ()  # By default, one segment covers all samples.
    bad_spans: tuple[tuple[float, float], ...] = ()  # start and end in seconds, counted as for events
    bad_channels: tuple[str, ...] = ()  # The file marks these channels as bad.
    default_events: tuple[str, ...] = ()  # These events start clips, unless the dataset names others.
    default_clip: tuple[float, float] | None = None  # seconds from those events
    is_epoched: bool = False  # If so, `default_clip` is an epoch's span, and events lie on its first sample.
    units_stated: bool = False  # The unit was given explicitly, not taken from a header.
    simulated: bool = False
    dropped: tuple[str, ...] = ()  # the file's channels that are not scalp EEG
    notes: tuple[str, ...] = ()
    # These are filled in by `measured`.
    content: str = ""  # a hash of the samples
    amplitude: float = 0.0  # microvolts: the median standard deviation of one second of one channel
    flat_channels: tuple[str, ...] = ()
    landmarks: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))

    def __post_init__(self) -> None:
        segments = self.segments or [(0, self.x.shape[1], 0.0)]
        object.__setattr__(self, "segments", tuple(Segment(*segment) for segment in segments))
        object.__setattr__(self, "events", tuple(sorted(Event(*event) for event in self.events)))
        object.__setattr__(self, "subject", str(self.subject))
        object.__setattr__(self, "session", parse_session(self.session))
        object.__setattr__(self, "label", str(self.label))

    @classmethod
    def from_array(
        cls, x: Any, sfreq: float, ch_names: Sequence[str], events: Iterable[Sequence] = (), **fields: Any
    ) -> Self:
        """Makes a continuous recording. Channels that are not scalp EEG are left out.

        Raises an InputError if the shape or the rate is wrong, or if no channel is scalp EEG.

        Args:
            x: Microvolts, as (channels, times).
            sfreq: The sampling rate in Hz.
            ch_names: The name of each channel.
            events: Pairs of an onset in seconds and a name.
            fields: Any of `subject`, `session`, `label` and `name`.

        Example:
            Recording.from_array(x, 250, ["C3", "C4"], [(2.0, "left"), (7.5, "right")], subject="s1")
        """
        x, names, source = np.asarray(x), [str(name) for name in ch_names], fields.get("name", "the array")
        if x.ndim != 2 or len(x) != len(names) or x.dtype.kind not in "fiu":
            raise InputError(f"{source}: should be numbers as ({len(names)} channels, times), not {x.dtype} {x.shape}.")
        if not 0 < sfreq < np.inf:
            raise InputError(f"{source}: 'sfreq' should be a rate in Hz, not {sfreq}.")
        choice = choose_channels(source, names, eeg_channels=fields.pop("eeg_channels", None))
        listed = tuple(Event(float(onset), str(name), *rest) for onset, name, *rest in events)
        return cls.of_channels(x[list(choice.kept)], sfreq, choice, events=listed, **fields)

    @classmethod
    def from_clips(
        cls, x: Any, y: Sequence, sfreq: float, ch_names: Sequence[str], tmin: float = 0.0, **fields: Any
    ) -> Self:
        """Makes a recording of clips that are already cut, in the order in which they were recorded.

        Raises an InputError if the shape does not match `y` and `ch_names`, and otherwise as `from_array` does.

        Args:
            x: Microvolts, as (clips, channels, times).
            y: The class of each clip.
            sfreq: The sampling rate in Hz.
            ch_names: The name of each channel.
            tmin: Seconds from the event to each clip's first sample.
            fields: Any of `subject`, `session` and `name`.

        Example:
            Recording.from_clips(x, ["left", "right", "left"], 250, ["C3", "C4"], subject="s1")
        """
        x = np.asarray(x)
        if x.ndim != 3 or x.shape[:2] != (len(y), len(ch_names)) or not x.size:
            expected = f"({len(y)} clips, {len(ch_names)} channels, times)"
            raise InputError(f"{fields.get('name', 'the array')}: its shape should be {expected}, not {x.shape}.")
        joined = cls.from_array(np.hstack(list(x)), sfreq, ch_names, **fields)
        return joined.as_epochs([str(label) for label in y], tmin)

    @classmethod
    def of_channels(cls, x: np.ndarray, sfreq: float, choice: ChannelChoice, **fields: Any) -> Self:
        """Makes a recording of the rows that `choice` keeps, which `x` holds in that order."""
        with np.errstate(over="ignore"):
            x = np.ascontiguousarray(x, np.float32)
        fields["notes"] = (*choice.notes, *fields.get("notes", ()))
        scalp, ears = tuple(choice.scalp.values()), tuple(choice.ears.values())
        return cls(x, float(sfreq), scalp, ears, dropped=choice.dropped, **fields)

    def as_epochs(self, labels: Sequence[str], tmin: float, onsets: np.ndarray | None = None) -> Self:
        """Marks the samples as equally long epochs, one for each label. `onsets` are their times, where known."""
        length = self.x.shape[1] // len(labels)
        epochs = np.asarray(self.x).reshape(-1, len(labels), length).swapaxes(0, 1)
        times = epoch_times(epochs, self.sfreq, onsets).tolist()
        return replace(
            self,
            events=tuple(Event(at * length / self.sfreq, label) for at, label in enumerate(labels)),
            segments=tuple(Segment(at * length, (at + 1) * length, time) for at, time in enumerate(times)),
            default_events=tuple(sorted(set(labels))),
            default_clip=(float(tmin), float(tmin) + length / self.sfreq),
            is_epoched=True,
        )

    @property
    def identity(self) -> str:
        """A hash of everything that a measured recording holds."""
        return digest({name: value for name, value in vars(self).items() if name not in ("x", "landmarks")})

    def measured(self) -> Self:
        """Returns the recording with its hash, amplitude, flat channels and landmarks."""
        if self.content:
            return self
        x = np.ascontiguousarray(self.x, np.float32)
        scalp = x[: len(self.channels)]
        spreads = _spreads(scalp, round(self.sfreq))
        amplitude = float(np.median(spreads[spreads > 0])) if (spreads > 0).any() else 0.0
        is_flat = spreads <= _FLAT * amplitude if amplitude else np.ptp(scalp, axis=1) == 0
        with np.errstate(invalid="ignore"):
            marks = landmarks(scalp)
        return replace(
            self,
            x=x,
            content=digest(x.shape, zlib.crc32(x.data), amplitude, marks),
            amplitude=amplitude,
            flat_channels=tuple(name for name, flat in zip(self.channels, is_flat, strict=True) if flat),
            landmarks=marks,
        )

    def stored(self) -> Self:
        """Returns the measured recording with its samples moved to the cache, so that they take no memory.

        If the cache cannot be written, the samples stay in memory.
        """
        recording = self.measured()
        if isinstance(recording.x, ArrayFile):
            return recording
        try:
            return replace(recording, x=store_array(recording.content, recording.x))
        except OSError:  # a full or read-only disk costs only time and memory
            return recording


def _spreads(x: np.ndarray, length: int) -> np.ndarray:
    """Returns each channel's median standard deviation over short stretches, which offsets and drift hardly move."""
    length = max(1, min(length, x.shape[1]))
    starts = np.unique(np.linspace(0, x.shape[1] - length, _MEASURED_SECONDS).astype(int))
    with np.errstate(invalid="ignore"):
        spreads = x[:, starts[:, None] + np.arange(length)].std(axis=2, dtype=np.float64)
    return np.ma.median(np.ma.masked_invalid(spreads), axis=1).filled(np.nan)

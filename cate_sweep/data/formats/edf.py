"""EDF and BDF files. MNE reads the samples; this adds what it passes over: pauses, units and each channel's rate."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.channels import canonical, choose_channels, is_standard
from cate_sweep.data.disk import damaged
from cate_sweep.data.formats.mne_objects import microvolts, with_annotations
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.data.formats.triggers import trigger_channels, trigger_events
from cate_sweep.data.recording import Event, Recording, Segment
from cate_sweep.data.units import MICROVOLTS, unit_named
from cate_sweep.errors import InputError

_ANNOTATIONS = ("EDF Annotations", "BDF Annotations")
# The units that MNE converts to volts. It leaves the numbers under any other unit as they are.
_MNE_VOLTS = {"uV": 1e-6, "µV": 1e-6, "\x83\xcaV": 1e-6, "mV": 1e-3}
_TIMED_TEXTS = re.compile(rb"([+-][\d.]+)(?:\x15([\d.]*))?\x14([^\0]*)\0")


@dataclass(frozen=True)
class _Header:
    """The fields of the header that matter here. The lists have an entry for each signal, annotations included."""

    path: Path
    has_pauses: bool  # EDF+D: each record has its own time
    records: int
    record_seconds: float
    labels: list[str]
    units: list[str]
    samples: list[int]  # Each signal has this many samples in one record.

    @property
    def signals(self) -> list[int]:
        """The positions of the signals that are not annotations."""
        return [at for at, label in enumerate(self.labels) if label not in _ANNOTATIONS]

    @property
    def sample_bytes(self) -> int:
        return 3 if self.path.suffix.lower() == ".bdf" else 2


def read_edf(path: Path, options: FileOptions, not_eeg: Collection[str] = ()) -> Recording:
    """Reads an EDF, EDF+ or BDF file. `not_eeg` names channels that are known to be no EEG."""
    header = _read_header(path)
    signals = header.signals
    names = _numbered_if_repeated([header.labels[at] for at in signals])
    triggers = trigger_channels(path, names, [], options.stim_channel)
    others = {*triggers, *_not_voltages(header, names), *(at for at, name in enumerate(names) if name in not_eeg)}
    choice = choose_channels(path, names, others, options.eeg_channels)
    # MNE resamples all channels that it reads to the fastest one's rate.
    rates = {header.samples[signals[at]] for at in choice.scalp}
    ears = {at: name for at, name in choice.ears.items() if header.samples[signals[at]] <= max(rates)}
    choice = choice._replace(ears=ears)
    kept = [signals[at] for at in choice.kept]
    raw, picks = _open(header, kept)
    factors, notes = _factors(header, kept, options.units)
    if len(rates) > 1:
        notes.append(f"{path}: its EEG channels have different rates, and are resampled to {raw.info['sfreq']:g} Hz.")
    x = microvolts(path, raw, picks, factors)
    pulses, trigger_notes = _triggers(header, [signals[at] for at in triggers])
    fields: dict[str, Any] = {"name": str(path), "units_stated": bool(options.units), "events": tuple(pulses)}
    recording = Recording.of_channels(x, raw.info["sfreq"], choice, notes=(*notes, *trigger_notes), **fields)
    return _annotated(recording, header)


def _read_header(path: Path) -> _Header:
    """Returns the header, with the number of records that the file really holds.

    Raises an InputError if the file is not EDF or BDF, has no signals, or is truncated.
    """
    with path.open("rb") as file:
        fixed = file.read(256).replace(b"\0", b" ")
        if not fixed[252:].strip().isdigit():
            raise damaged(path, "it does not start with an EDF or BDF header")
        count = int(fixed[252:])
        fields = file.read(256 * count).replace(b"\0", b" ")

    def column(offset: int, width: int) -> list[str]:
        return [fields[offset * count + width * at :][:width].strip().decode("latin-1") for at in range(count)]

    seconds, samples = float(fixed[244:252].replace(b",", b".")), [int(text) for text in column(216, 8)]
    header = _Header(path, fixed[195:197] == b"+D", 0, seconds or 1.0, column(0, 16), column(96, 8), samples)
    if not header.signals:
        raise InputError(f"{path}: holds annotations but no signals. List the recording that they belong to.")
    promised = int(fixed[236:244])
    found = (path.stat().st_size - 256 * (count + 1)) // (sum(samples) * header.sample_bytes)
    if found < max(promised, 1):  # MNE would read what is left
        raise damaged(path, f"its header promises {promised * seconds:g} s, but it holds {found * seconds:g} s")
    return replace(header, records=found)


def _numbered_if_repeated(labels: list[str]) -> list[str]:
    """Tells equal labels apart as MNE does, as NAME-0, NAME-1 and so on."""
    return [
        f"{label}-{labels[:at].count(label)}" if labels.count(label) > 1 else label for at, label in enumerate(labels)
    ]


def _not_voltages(header: _Header, names: Sequence[str]) -> list[int]:
    """Returns the channels that are measured in a unit such as % or bpm, in a file that has voltages too."""
    units = [header.units[at] for at in header.signals]
    if not any(map(unit_named, units)):
        return []
    return [at for at, unit in enumerate(units) if unit and not (unit_named(unit) or is_standard(canonical(names[at])))]


def _open(header: _Header, wanted: Sequence[int]) -> tuple[Any, list[int]]:
    """Returns a Raw that holds only the wanted signals and their namesakes, and the place of each wanted one in it."""
    import mne

    labels = {header.labels[at] for at in wanted}
    read = mne.io.read_raw_bdf if header.sample_bytes == 3 else mne.io.read_raw_edf
    exclude = [header.labels[at] for at in header.signals if header.labels[at] not in labels]
    # MNE's annotations are not used, and no bytes fail as Latin-1.
    raw = read(header.path, exclude=exclude, encoding="latin1")
    held = [at for at in header.signals if header.labels[at] in labels]
    return raw, [held.index(at) for at in wanted]


def _factors(header: _Header, kept: Sequence[int], stated: str | None) -> tuple[np.ndarray, list[str]]:
    """Returns what turns MNE's values into microvolts on each channel, and a note on those without a unit."""
    units = [stated or unit_named(header.units[at]) for at in kept]
    usual = max(sorted(filter(None, units)), key=units.count, default="uV")
    notes = []
    if None in units:
        lacking = [header.labels[at] for at, unit in zip(kept, units, strict=True) if not unit]
        which = ", ".join(lacking) if len(lacking) < len(kept) else "its channels"
        notes.append(f"{header.path}: names no voltage as the unit of {which}, so {usual} is assumed.")
    applied = np.array([_MNE_VOLTS.get(header.units[at], 1.0) for at in kept])
    return np.array([MICROVOLTS[unit or usual] for unit in units]) / applied, notes


def _triggers(header: _Header, signals: Sequence[int]) -> tuple[list[Event], list[str]]:
    """Returns the events on these trigger signals, and notes. Only those at the highest rate among them are read.

    They are read apart from the EEG, since they can have another rate.
    """
    signals = [at for at in signals if header.samples[at] == max(header.samples[each] for each in signals)]
    if not signals:
        return [], []
    raw, picks = _open(header, signals)
    lines = {}
    for at, pick, line in zip(signals, picks, raw.get_data(picks), strict=True):
        if raw.get_channel_types()[pick] != "stim":
            line = line / _MNE_VOLTS.get(header.units[at], 1.0)
        elif header.sample_bytes == 3:
            line = line % 2**16  # above its 16 trigger lines, a BioSemi status channel reports on the amplifier
        lines[header.labels[at]] = line
    return trigger_events(header.path, lines, raw.info["sfreq"])


def _annotated(recording: Recording, header: _Header) -> Recording:
    """Returns the recording with the file's annotations, and with a segment for each run between pauses.

    The file's onsets include the pauses, and are converted to times along the samples. An event inside a pause is left
    out with a note. Raises an InputError if a file with pauses has a record without a time.
    """
    stamps, annotations = [], []
    for timed_texts in _records(header):
        stamps += [float(onset) for onset, _, _ in timed_texts[:1]]
        for onset, duration, texts in timed_texts:
            names = [_decode(text).partition("@@")[0].strip() for text in texts.split(b"\x14")]  # @@ names a channel
            annotations += [Event(float(onset), name, float(duration or 0)) for name in names if name]
    if not stamps:
        return recording
    sfreq, length = recording.sfreq, recording.x.shape[1] // header.records
    times = np.array(stamps) - stamps[0]
    pauses = np.abs(np.diff(times) - header.record_seconds) > 0.5 / sfreq
    if header.has_pauses and len(stamps) != header.records:
        raise damaged(header.path, "it has pauses, but some of its records have no time")
    firsts = [0, *(np.flatnonzero(pauses) + 1).tolist()] if header.has_pauses else [0]
    lasts = [*firsts[1:], header.records]
    segments = [Segment(a * length, b * length, float(times[a])) for a, b in zip(firsts, lasts, strict=True)]
    clock, placed, notes = times[firsts], [], []
    for event in dict.fromkeys(annotations):
        time = event.onset - stamps[0]
        segment = segments[max(0, int(np.searchsorted(clock, time + 0.5 / sfreq)) - 1)]
        second = segment.start / sfreq + time - segment.time
        if second * sfreq > segment.stop - 0.5 and segment is not segments[-1]:
            notes.append(f"{header.path}: left out the event '{event.name}' at {time:g} s, which lies in a pause.")
        else:
            placed.append(event._replace(onset=second))
    return with_annotations(replace(recording, segments=tuple(segments), notes=(*recording.notes, *notes)), placed)


def _records(header: _Header) -> Iterator[list[tuple[bytes, bytes, bytes]]]:
    """Yields each record's annotations as (onset, duration, texts). The first gives the record's own time."""
    edges = header.sample_bytes * np.cumsum([0, *header.samples])
    spans = [slice(edges[at], edges[at + 1]) for at, label in enumerate(header.labels) if label in _ANNOTATIONS]
    if spans:
        records = np.memmap(header.path, np.uint8, "r", 256 * len(edges), (header.records, edges[-1]))
        columns = [records[:, span] for span in spans]
        for record in np.asarray(np.hstack(columns)):
            yield _TIMED_TEXTS.findall(record.tobytes() + b"\0")


def _decode(text: bytes) -> str:
    """Decodes an annotation as UTF-8, as EDF+ prescribes, or else as Latin-1, which older clinical systems write."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("latin-1")

"""Writes small recordings in many formats, byte by byte where no library does, and reads them back."""

import struct

import edfio
import mne
import numpy as np
from scipy.io import savemat

from cate_sweep.data.custom.recordings import RecordingsTable
from cate_sweep.preprocessing import load

NAMES = ["C3", "Cz", "C4"]
CUES = list(zip(range(2, 40, 5), ["left", "right"] * 4, strict=True))  # seconds
HANDS = {"events": ["left", "right"], "clip": (0, 2)}


def noise(channels=3, times=4000, seed=0):
    return np.random.default_rng(seed).normal(0, 20, (channels, times))


def read(path, signal="raw", parameters=None, **keys):
    """Returns the corpus of a recordings table that lists one file."""
    (table := path.with_name("one.csv")).write_text(f"file,subject\n{path.name},1\n")
    return load(RecordingsTable(recordings=table, **keys), signal=signal, **parameters or {})


def raw_of(x, names=NAMES, types="eeg", sfreq=100, annotations=()):
    """`x` is in microvolts on the EEG channels. An annotation is (onset, name), or (onset, name, duration)."""
    info = mne.create_info(list(names), sfreq, types)
    volts = np.where(np.array(info.get_channel_types()) == "stim", 1, 1e-6)[:, None]
    raw = mne.io.RawArray(x * volts, info, verbose="error")
    for onset, name, *duration in annotations:
        raw.annotations.append(onset, duration[0] if duration else 0, name)
    return raw


def write_fif(path, raw):
    raw.save(path, overwrite=True, verbose="error")
    return path


def write_edf(path, signals, annotations=()):
    """A signal is (label, values, rate, unit)."""
    signals = [edfio.EdfSignal(x, rate, label=label, physical_dimension=unit) for label, x, rate, unit in signals]
    marks = [edfio.EdfAnnotation(onset, None, name) for onset, name in annotations]
    edfio.Edf(signals, annotations=marks or None).write(path)
    return path


def edf_signals(x, names=NAMES):
    return [(name, row, 100, "uV") for name, row in zip(names, x, strict=True)]


def write_paused_edf(path, x, clock, cues):
    """Writes EDF+D with a record of one second at each time in `clock`. `cues` are (second, name) on that clock."""

    def fields(width, *values):
        return "".join(str(value).ljust(width) for value in values)

    header = fields(8, 0) + fields(80, "X X X X", "Startdate X X X X") + fields(8, "01.01.20", "00.00.00", 1280)
    header += fields(44, "EDF+D") + fields(8, len(clock), 1) + fields(4, 4) + fields(16, *NAMES, "EDF Annotations")
    header += " " * 320 + fields(8, "uV", "uV", "uV", "", *[-3276.7] * 4, *[3276.7] * 4, *[-32767] * 4, *[32767] * 4)
    content = (header + " " * 320 + fields(8, 100, 100, 100, 40) + " " * 128).encode()
    for record, second in enumerate(clock):
        # A cue need not be stored in the record of its own time.
        texts = f"+{second}\x14\x14\0" + "".join(f"+{at}\x14{name}\x14\0" for at, name in cues[record : record + 1])
        content += np.rint(x[:, record * 100 :][:, :100] * 10).astype("<i2").tobytes() + texts.encode().ljust(80, b"\0")
    path.write_bytes(content)
    return path


def write_brainvision(path, x, markers=(), extra="", unit="uV"):
    """A marker is (kind, text, second)."""
    common = f"[Common Infos]\nCodepage=UTF-8\nDataFile={path.stem}.eeg\n"
    channels = "".join(f"Ch{n}={name},,1,{unit}\n" for n, name in enumerate(NAMES, 1))
    path.with_suffix(".eeg").write_bytes(x.T.astype("<f4").tobytes())
    path.write_text(
        f"Brain Vision Data Exchange Header File Version 1.0\n{common}MarkerFile={path.stem}.vmrk\n{extra}"
        "DataFormat=BINARY\nDataOrientation=MULTIPLEXED\nNumberOfChannels=3\nSamplingInterval=10000\n"
        f"[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n[Channel Infos]\n{channels}"
    )
    lines = "".join(f"Mk{n}={kind},{text},{round(at * 100) + 1},1,0\n" for n, (kind, text, at) in enumerate(markers, 1))
    head = f"Brain Vision Data Exchange Marker File, Version 1.0\n{common}[Marker Infos]\n"
    path.with_suffix(".vmrk").write_text(head + lines)
    return path


def write_eeglab(path, x, events):
    """`x` is (channels, times), with events as (name, latency); or (channels, times, epochs), with a name for each."""
    eeg = {"data": x, "nbchan": 3.0, "pnts": float(x.shape[1]), "trials": 1.0, "srate": 100.0, "xmin": 0.0}
    eeg |= {"xmax": (x.shape[1] - 1) / 100, "chanlocs": np.array([(name,) for name in NAMES], dtype=[("labels", "O")])}
    if x.ndim == 2:
        eeg["event"] = np.array(events, dtype=[("type", "O"), ("latency", "O")])
    else:
        rows = [(name, x.shape[1] * n + 1.0, n + 1.0) for n, name in enumerate(events)]
        eeg["event"] = np.array(rows, dtype=[("type", "O"), ("latency", "O"), ("epoch", "O")])
        rows = [(n + 1.0, name, 0.0) for n, name in enumerate(events)]
        eeg["epoch"] = np.array(rows, dtype=[("event", "O"), ("eventtype", "O"), ("eventlatency", "O")])
        eeg["trials"] = float(len(events))
    savemat(path, {"EEG": eeg}, appendmat=False)
    return path


def write_xdf(path, x, stamps, markers):
    """Writes an EEG stream of C3, Cz, C4 and an accelerometer at 100 Hz, and a stream of (time, name) markers."""

    def chunk(tag, stream, content):
        content = struct.pack("<H", tag) + (struct.pack("<I", stream) if stream else b"") + content
        return struct.pack("<BI", 4, len(content)) + content

    def header(stream, kind, count, rate, form, desc=""):
        fields = f"<name>{kind}</name><type>{kind}</type><channel_count>{count}</channel_count>"
        fields += f"<nominal_srate>{rate}</nominal_srate><channel_format>{form}</channel_format><desc>{desc}</desc>"
        return chunk(2, stream, f"<info>{fields}</info>".encode())

    def samples(stream, rows):
        body = b"".join(struct.pack("<Bd", 8, time) + values for time, values in rows)
        return chunk(3, stream, struct.pack("<BI", 4, len(rows)) + body)

    kinds = zip([*NAMES, "Nod"], ["EEG"] * 3 + ["ACC"], strict=True)
    labels = "".join(f"<channel><label>{n}</label><type>{t}</type><unit>millivolts</unit></channel>" for n, t in kinds)
    path.write_bytes(
        b"XDF:"
        + chunk(1, 0, b"<info><version>1.0</version></info>")
        + header(1, "EEG", 4, 100, "double64", f"<channels>{labels}</channels>")
        + header(2, "Markers", 1, 0, "string")
        + samples(2, [(time, bytes([1, len(name)]) + name.encode()) for time, name in markers])
        + samples(1, [(time, (row / 1000).astype("<f8").tobytes()) for time, row in zip(stamps, x.T, strict=True)])
    )
    return path

"""The competition's GDF files with their label files, and the BNCI project's MATLAB copies."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.bci.competitions import (
    CLASSES,
    CLIP_SECONDS,
    COMPETITIONS,
    EOG_CHANNELS,
    FIRST_CUE,
    FLAGGED_TRIAL,
    HIDDEN_CUE,
    RATE,
    Competition,
)
from cate_sweep.data.containers import mat_contents, mat_variables
from cate_sweep.data.disk import MARKER, damaged, is_marked
from cate_sweep.data.formats.mne_objects import annotations_of, microvolts
from cate_sweep.data.recording import Event, Recording, Segment
from cate_sweep.errors import InputError

RECORDING, LABELS, EXPORT = "recording", "labels", "export"
FLAGGED = "flagged"  # This event marks the cue of each trial that the organisers flagged for artefacts.
_GAP_SAMPLES = 50  # A gap is at least this long. Saturation never holds all channels at their lowest value for so long.


def mat_kind(path: Path) -> str:
    """Returns RECORDING, LABELS or EXPORT, since three unrelated kinds of file have names such as A01T.mat."""
    contents = mat_contents(path)
    if "data" in contents and contents["data"][1] in ("cell", "struct"):
        return RECORDING
    return LABELS if "classlabel" in contents and "data" not in contents else EXPORT


def true_labels(path: Path) -> list[int]:
    """Returns the classes in one of the competition's label files."""
    return mat_variables(path, ["classlabel"])["classlabel"].ravel().tolist()


def read_gdf(path: Path, name: str, session: int, hidden: list[int] | None) -> list[Recording]:
    """Reads one session. `hidden` are the classes from its label file, where there is one.

    Returns a list of one recording. Raises an InputError if the layout is wrong, or if hidden labels are missing or do
    not match the cues.
    """
    import mne

    competition = COMPETITIONS[name]
    with mne.use_log_level("error"):  # it warns of these files' repeated channel names and swapped filter limits
        raw = mne.io.read_raw_gdf(path)
        _check_layout(path, competition, len(raw.ch_names), raw.info["sfreq"])
        count = len(competition.channels)
        x = microvolts(path, raw, range(count), np.full(count, 1e6))  # by position, since most names are just "EEG"
    events = sorted((round(event.onset * RATE), event.name) for event in annotations_of(raw))
    classes = {str(FIRST_CUE + index): index + 1 for index in range(len(CLASSES))} | {str(HIDDEN_CUE): 0}
    cues = [sample for sample, event in events if event in classes]
    codes = [classes[event] for _, event in events if event in classes]
    if 0 in codes:
        if hidden is None:
            raise InputError(
                f"{path}: the classes of an evaluation session are in a separate file, {path.stem}.mat, which is "
                "missing. Unzip the competition's true_labels.zip into a folder under the data folder."
            )
        if len(hidden) != len(cues):
            raise InputError(
                f"{path}: has {len(cues)} cues, but its label file {path.stem}.mat has {len(hidden)} labels. "
                "Download both again."
            )
        codes = hidden
    # A flag lies at the start of its trial, so it belongs to the next cue.
    following = np.searchsorted(cues, [sample for sample, event in events if event == str(FLAGGED_TRIAL)])
    flagged = [cues[at] for at in following if at < len(cues)]
    return [_run(str(path), competition, x, cues, codes, flagged, session=session, simulated=is_marked(path))]


def read_bnci(path: Path, name: str, sessions: tuple[int, ...]) -> list[Recording]:
    """Returns a recording for each run in a BNCI file: several runs of one session, or one of each of several.

    Raises an InputError if its sessions, channels, rate or labels are not the competition's.
    """
    competition, variables = COMPETITIONS[name], mat_variables(path, [MARKER, "data"])
    blocks = [np.ravel(cell)[0] for cell in variables["data"].ravel()]
    blocks = [block for block in blocks if block.trial.size]  # the others calibrate the EOG, and their number varies
    if not blocks or (len(sessions) > 1 and len(blocks) != len(sessions)):
        raise damaged(path, f"it has {len(blocks)} sessions, not {len(sessions)}")
    runs = []
    for index, block in enumerate(blocks):
        _check_layout(path, competition, block.X.shape[1], block.fs.item())
        if block.trial.size != block.y.size:
            raise damaged(path, f"a run has {block.trial.size} trials but {block.y.size} labels")
        cues = block.trial.ravel().astype(int) - 1 + competition.cue_seconds * RATE  # `trial` is the start, from 1
        flagged = cues[np.flatnonzero(getattr(block, "artifacts", []))].tolist()
        x = np.ascontiguousarray(block.X.T[: len(competition.channels)], np.float32)
        fields = {"session": sessions[index % len(sessions)], "simulated": MARKER in variables}
        codes = block.y.ravel().tolist()
        runs.append(_run(f"{path}, run {index + 1}", competition, x, cues.tolist(), codes, flagged, **fields))
    return runs


def _check_layout(path: Path, competition: Competition, channels: int, rate: float) -> None:
    """Raises an InputError unless the number of channels and the rate are the competition's."""
    eeg = len(competition.channels)
    if channels not in (eeg, eeg + EOG_CHANNELS) or rate != RATE:
        raise InputError(
            f"{path}: has {channels} channels at {rate:g} Hz, but {competition.name} has {eeg} EEG and "
            f"{EOG_CHANNELS} EOG channels at {RATE} Hz. Use the file as downloaded."
        )


def _run(
    name: str,
    competition: Competition,
    x: np.ndarray,
    cues: Sequence[int],
    codes: Sequence[int],
    flagged: Sequence[int],
    **fields: Any,
) -> Recording:
    """Makes a recording of (channels, times). Cues are samples from 0, and codes are classes from 1.

    Raises an InputError for a code that is not one of the competition's classes.
    """
    if wrong := [code for code in codes if code not in range(1, competition.classes + 1)]:
        raise InputError(f"{name}: has the class {wrong[0]}, not 1 to {competition.classes}. Check its labels.")
    events = [Event(cue / RATE, CLASSES[int(code) - 1]) for cue, code in zip(cues, codes, strict=True)]
    return Recording(
        x,
        float(RATE),
        competition.channels,
        name=name,
        events=(*events, *(Event(cue / RATE, FLAGGED) for cue in flagged)),
        segments=_between_gaps(x),
        default_events=CLASSES[: competition.classes],
        default_clip=(0.0, float(CLIP_SECONDS)),
        **fields,
    )


def _between_gaps(x: np.ndarray) -> tuple[Segment, ...]:
    """Returns the segments between gaps of missing samples, which BioSig gives as NaN and MNE as the lowest value."""
    is_missing = ~np.isfinite(x).all(axis=0)
    for start, stop in _stretches(x.max(axis=0) == np.nanmin(x)):
        is_missing[start:stop] |= stop - start >= _GAP_SAMPLES
    return tuple(Segment(start, stop, start / RATE) for start, stop in _stretches(~is_missing))


def _stretches(mask: np.ndarray) -> list[tuple[int, int]]:
    """Returns the start and stop of each run of True values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(pairwise(edges))[::2]

"""The competition's GDF files with their label files, and the BNCI project's MATLAB copies."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cate_sweep.data.bci.facts import (
    CLASSES,
    CLIP_SECONDS,
    COMPETITIONS,
    EOG_CHANNELS,
    FIRST_CUE,
    HIDDEN_CUE,
    RATE,
    Competition,
)
from cate_sweep.data.containers import mat_contents, mat_variables
from cate_sweep.data.corpus import Corpus, Signal
from cate_sweep.data.disk import MARKER, damaged, is_marked
from cate_sweep.data.eeg_file import events_in, microvolts, open_raw
from cate_sweep.data.signals import in_microvolts, windowed
from cate_sweep.errors import InputError

RECORDING, LABELS, EXPORT = "recording", "labels", "export"


@dataclass(frozen=True)
class _Run:
    session: int
    x: np.ndarray  # (channels, times)
    cues: list[int]  # samples, from 0
    codes: list[int]  # classes, from 1


def mat_kind(path: Path) -> str:
    """Three unrelated things are called A01T.mat."""
    contents = mat_contents(path)
    if "data" in contents and contents["data"][1] in ("cell", "struct"):
        return RECORDING
    return LABELS if "classlabel" in contents and "data" not in contents else EXPORT


def true_labels(path: Path) -> list[int]:
    return mat_variables(path, ["classlabel"])["classlabel"].ravel().tolist()


def read_gdf(path: Path, name: str, session: int, hidden: list[int] | None, signal: Signal) -> Corpus:
    """`hidden` are the classes from the label file, where there is one."""
    competition, raw = COMPETITIONS[name], open_raw(path)
    _check_layout(path, competition, len(raw.ch_names), raw.info["sfreq"])
    classes = {str(FIRST_CUE + index): index + 1 for index in range(len(CLASSES))} | {str(HIDDEN_CUE): 0}
    cues = [(sample, classes[event]) for sample, event in events_in(raw) if event in classes]
    codes = [code for _, code in cues]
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
    x = microvolts(raw, list(range(len(competition.channels))))  # by position: most names are just "EEG"
    run = _Run(session, x, [sample for sample, _ in cues], codes)
    return _clips(path, competition, [run], signal, is_marked(path))


def read_bnci(path: Path, name: str, sessions: tuple[int, ...], signal: Signal) -> Corpus:
    competition, variables = COMPETITIONS[name], mat_variables(path, [MARKER, "data"])
    blocks = [np.ravel(cell)[0] for cell in variables["data"].ravel()]
    blocks = [block for block in blocks if block.trial.size]  # the others calibrate the EOG, and their number varies
    if len(sessions) > 1 and len(blocks) != len(sessions):
        raise damaged(path, f"it has {len(blocks)} sessions, not {len(sessions)}")
    runs = []
    for index, block in enumerate(blocks):
        _check_layout(path, competition, block.X.shape[1], block.fs.item())
        if block.trial.size != block.y.size:
            raise damaged(path, f"a run has {block.trial.size} trials but {block.y.size} labels")
        cues = block.trial.ravel().astype(int) - 1 + competition.cue_seconds * RATE  # `trial` is the start, from 1
        x = block.X.T[: len(competition.channels)]
        runs.append(_Run(sessions[index % len(sessions)], x, cues.tolist(), block.y.ravel().tolist()))
    return _clips(path, competition, runs, signal, MARKER in variables)


def _check_layout(path: Path, competition: Competition, channels: int, rate: float) -> None:
    eeg = len(competition.channels)
    if channels not in (eeg, eeg + EOG_CHANNELS) or rate != RATE:
        raise InputError(
            f"{path}: has {channels} channels at {rate:g} Hz, but {competition.name} has {eeg} EEG and "
            f"{EOG_CHANNELS} EOG channels at {RATE} Hz. Use the file as downloaded."
        )


def _clips(path: Path, competition: Competition, runs: list[_Run], signal: Signal, simulated: bool) -> Corpus:
    clips, labels, sessions, notes = [], [], [], []
    onsets, elapsed = [], 0
    for run in runs:
        x, unit_notes = in_microvolts(path, run.x)
        notes += unit_notes
        for cue, code in zip(run.cues, run.codes, strict=True):
            if code not in range(1, competition.classes + 1):
                raise InputError(f"{path}: has the class {code}, not 1 to {competition.classes}. Check its labels.")
            clip = x[:, cue : cue + CLIP_SECONDS * RATE]
            if clip.shape[1] < CLIP_SECONDS * RATE:
                notes.append(
                    f"{path}: left out the clip at {cue / RATE:g} s, which runs past the end of the recording."
                )
            elif _has_gap(clip):
                notes.append(f"{path}: left out the clip at {cue / RATE:g} s, which has a gap of missing samples.")
            else:
                clips.append(clip)
                labels.append(CLASSES[int(code) - 1])
                sessions.append(run.session)
                onsets.append(elapsed + cue)
        elapsed += x.shape[1]
    if not clips:
        raise damaged(path, "it has no cue with 4 s of EEG after it")
    facts = {"sessions": sessions, "channels": competition.channels, "simulated": simulated, "notes": tuple(notes)}
    return windowed(path, clips, labels, rate=RATE, seconds=float(CLIP_SECONDS), signal=signal, onsets=onsets, **facts)


def _has_gap(clip: np.ndarray) -> bool:
    """BioSig gives NaN between runs. MNE gives the lowest value on all channels, which saturation never holds long."""
    lowest = clip.min()
    return not np.isfinite(clip).all() or bool(lowest < -50 and (clip == lowest).all(axis=0).sum() >= 50)

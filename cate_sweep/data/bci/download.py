"""Finds the file that holds each session of each subject in a download."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from cate_sweep.data.assemble import differing_copies
from cate_sweep.data.bci.competitions import BCI_2A, BCI_2B, Competition
from cate_sweep.data.bci.formats import EXPORT, FLAGGED, LABELS, RECORDING, mat_kind, read_bnci, read_gdf, true_labels
from cate_sweep.data.cache import cached
from cate_sweep.data.dataset import Dataset, ReadRequest
from cate_sweep.data.disk import NotFound, find
from cate_sweep.data.recording import Recording
from cate_sweep.data.simulator import motor
from cate_sweep.errors import InputError

_NOT_RECORDINGS = {
    LABELS: "holds only class labels",
    EXPORT: "is neither a BNCI recording nor a label file, and clips that someone exported cannot be checked",
}


class Bci2a(Dataset):
    """BCI Competition IV 2a: 9 subjects imagine four movements, on 22 channels."""

    competition: ClassVar[Competition] = BCI_2A
    sessions_split = BCI_2A.sessions["T"], BCI_2A.sessions["E"]
    not_searched = ("drop_flagged",)

    drop_flagged: bool = False  # This leaves out the clips that the organisers flagged for artefacts, even test clips.

    def read(self, request: ReadRequest) -> Iterator[Recording]:
        # A download may lie in the folder twice. That is harmless only where both copies agree.
        seen: dict[tuple[str, int], list[Recording]] = {}
        for path, runs in _read_files(self.competition, request):
            runs = [replace(run, subject=path.stem[2]) for run in runs]
            first = seen.setdefault(min(_places(self.competition, path)), runs)
            if first is runs:
                yield from map(_without_flagged, runs) if self.drop_flagged else runs
            elif [(run.content, run.events) for run in first] != [(run.content, run.events) for run in runs]:
                raise differing_copies(first[0], runs[0])

    @classmethod
    def simulate(cls, folder: Path, small: bool, seed: int) -> None:
        motor.write(cls.competition, folder, small, seed)


class Bci2b(Bci2a):
    """BCI Competition IV 2b: 9 subjects imagine moving either hand, on 3 channels."""

    competition = BCI_2B
    sessions_split = BCI_2B.sessions["T"], BCI_2B.sessions["E"]


def _read_files(competition: Competition, request: ReadRequest) -> Iterator[tuple[Path, list[Recording]]]:
    """Yields each file that holds a wanted session, with its runs. A BNCI file is preferred to the same GDF files.

    Raises an InputError if there are no recordings, or if a session is present only as someone's export.
    """
    paths = find(request.folder, rf"{competition.letter}0[1-9](0[1-5])?[TE]\.(gdf|mat)")
    if not paths:
        raise NotFound(request.name, request.folder, f"{competition.gdf_stem(1, 1)}.gdf or {competition.letter}01T.mat")
    kinds = {path: cached(mat_kind, path) if _is_mat(path) else RECORDING for path in paths}
    recordings = [path for path in paths if kinds[path] == RECORDING]
    covered = {place for path in recordings for place in _places(competition, path)}
    for path in paths:
        # Label files come for all subjects at once, so those without a recording are no mistake.
        if not recordings or (kinds[path] == EXPORT and not covered >= _places(competition, path)):
            raise InputError(f"{path}: {_NOT_RECORDINGS[kinds[path]]}. Add the .gdf files, or the BNCI .mat files.")
    wanted = request.choose(session for _, session in covered)
    in_bnci = {place for path in recordings if _is_mat(path) for place in _places(competition, path)}
    for path in recordings:
        places = _places(competition, path)
        held = tuple(sorted(session for _, session in places))
        if wanted.intersection(held) and _is_mat(path):
            yield path, cached(read_bnci, path, competition.name, held)
        elif wanted.intersection(held) and not places <= in_bnci:
            yield path, cached(read_gdf, path, competition.name, held[0], _hidden_classes(path, kinds))


def _without_flagged(run: Recording) -> Recording:
    """Returns the run without the cues that are flagged for artefacts, with a note if there were any."""
    flagged = {event.onset for event in run.events if event.name == FLAGGED}
    if not flagged:
        return run
    note = f"{run.name}: left out {len(flagged)} clips that are flagged for artefacts."
    kept = tuple(event for event in run.events if event.onset not in flagged)
    return replace(run, events=kept, notes=(*run.notes, note))


def _is_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _places(competition: Competition, path: Path) -> set[tuple[str, int]]:
    """Returns the (subject, session) pairs that a file's name stands for, as in A01T, B01T and B0102T."""
    stem = path.stem.upper()
    return {(stem[2], session) for session in ([int(stem[3:5])] if stem[3:-1] else competition.sessions[stem[-1]])}


def _hidden_classes(gdf: Path, kinds: dict[Path, str]) -> list[int] | None:
    """Returns the classes in a GDF file's label file, or None. Raises an InputError if two label files disagree."""
    files = [path for path, kind in kinds.items() if kind == LABELS and path.stem.upper() == gdf.stem.upper()]
    labels = [cached(true_labels, path) for path in files]
    for path, other in zip(files, labels, strict=True):
        if other != labels[0]:
            raise InputError(f"{files[0]} and {path} give different labels for {gdf.name}. Move the wrong one away.")
    return labels[0] if labels else None

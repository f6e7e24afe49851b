"""Which file holds each subject's session."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cate_sweep.data.assemble import assign, by_session, choose_sessions, without_copies
from cate_sweep.data.bci.facts import COMPETITIONS, Competition
from cate_sweep.data.bci.formats import EXPORT, LABELS, RECORDING, mat_kind, read_bnci, read_gdf, true_labels
from cate_sweep.data.cache import cached
from cate_sweep.data.corpus import Corpus, Signal
from cate_sweep.data.disk import NotFound, find
from cate_sweep.errors import InputError

_NOT_RECORDINGS = {
    LABELS: "holds only class labels",
    EXPORT: "is neither a BNCI recording nor a label file, and clips that someone exported cannot be checked",
}


def read(name: str, root: Path, sessions: Sequence[int] | None, signal: Signal) -> list[Corpus]:
    competition = COMPETITIONS[name]
    paths = find(root, rf"{competition.letter}0[1-9](0[1-5])?[TE]\.(gdf|mat)")
    if not paths:
        raise NotFound(name, root, f"{competition.gdf_stem(1, 1)}.gdf or {competition.letter}01T.mat")
    kinds = {path: cached(mat_kind, path) if _is_mat(path) else RECORDING for path in paths}
    recordings = [path for path in paths if kinds[path] == RECORDING]
    covered = {place for path in recordings for place in _places(competition, path)}
    for path in paths:
        # Label files come for all subjects at once, so those without a recording are no mistake.
        if not recordings or (kinds[path] == EXPORT and not covered >= _places(competition, path)):
            raise InputError(f"{path}: {_NOT_RECORDINGS[kinds[path]]}. Add the .gdf files, or the BNCI .mat files.")
    wanted = choose_sessions(name, sessions, (session for _, session in covered))
    in_bnci = {place for path in recordings if _is_mat(path) for place in _places(competition, path)}
    parts = []
    for path in recordings:
        places = _places(competition, path)
        held = tuple(sorted(session for _, session in places))
        if not wanted.intersection(held) or (not _is_mat(path) and places <= in_bnci):
            continue
        if _is_mat(path):
            part = cached(read_bnci, path, name, held, signal)
        else:
            part = cached(read_gdf, path, name, held[0], _hidden_classes(path, kinds), signal)
        part = replace(part, sessions_split=(competition.sessions["T"], competition.sessions["E"]))
        parts += by_session(assign(part, subject=path.stem[2]), wanted)
    return without_copies(parts)


def _is_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _places(competition: Competition, path: Path) -> set[tuple[str, int]]:
    """The subject and sessions that a name stands for, as in A01T, B01T and B0102T."""
    stem = path.stem.upper()
    return {(stem[2], session) for session in ([int(stem[3:5])] if stem[3:-1] else competition.sessions[stem[-1]])}


def _hidden_classes(gdf: Path, kinds: dict[Path, str]) -> list[int] | None:
    files = [path for path, kind in kinds.items() if kind == LABELS and path.stem.upper() == gdf.stem.upper()]
    labels = [cached(true_labels, path) for path in files]
    for path, other in zip(files, labels, strict=True):
        if other != labels[0]:
            raise InputError(f"{files[0]} and {path} give different labels for {gdf.name}. Move the wrong one away.")
    return labels[0] if labels else None

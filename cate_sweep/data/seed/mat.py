"""SEED and SEED-IV: one MATLAB file for each subject and session."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from cate_sweep.data.assemble import corpus_of_clips, without_copies
from cate_sweep.data.cache import cached
from cate_sweep.data.containers import mat_contents, mat_variables
from cate_sweep.data.corpus import BANDS, Corpus
from cate_sweep.data.dataset import Dataset, ReadRequest
from cate_sweep.data.disk import MARKER, NotFound, OtherData, damaged, find
from cate_sweep.data.seed.releases import CHANNELS, RELEASES, SEED, SEED_IV, Release
from cate_sweep.data.seed.survey import UNREADABLE, Surveyed, survey
from cate_sweep.data.simulator import emotion
from cate_sweep.errors import InputError

_SEED_4S = "seed, 4 s"


class Seed(Dataset):
    """SEED's differential entropy: 15 subjects, 3 sessions and 3 emotions."""

    release: ClassVar[Release] = SEED

    def read(self, request: ReadRequest) -> list[Corpus]:
        files = _files(self.release, request.folder)
        paths = [file.path for file in files]
        session = {
            file: seed_session(file.path, paths) if self.release is SEED else _seed_iv_session(file) for file in files
        }
        wanted = request.choose(session.values())
        parts = []
        for file in (file for file in files if session[file] in wanted):
            part = cached(_features, file.path, self.release.name, _subject_and_date(file.path)[0], session[file])
            if file.kind == _SEED_4S:
                note = f"{request.folder}: has only SEED's 4 s features. Published scores use the 1 s ones."
                part = replace(part, window_seconds=4.0, notes=(note,))
            parts.append(part)
        return without_copies(parts)

    @classmethod
    def simulate(cls, folder: Path, small: bool, seed: int) -> None:
        emotion.write(cls.release, folder, small, seed)


class SeedIV(Seed):
    """SEED-IV's differential entropy: 15 subjects, 3 sessions and 4 emotions."""

    release = SEED_IV


def _files(release: Release, root: Path) -> list[Surveyed]:
    """Returns the release's files of features, and the unreadable files that may be among them.

    It uses SEED's 4 s features only if the 1 s ones are absent. Raises an InputError if there are no features.
    """
    files = survey(find(root, r"[0-9]+_[0-9]{8}\.mat"), _inspect)
    other = SEED_IV if release is SEED else SEED
    unreadable = [
        file for file in files if file.kind == UNREADABLE and not other.session_on(*_subject_and_date(file.path))
    ]
    for kind in [release.name, _SEED_4S] if release is SEED else [release.name]:
        if ours := [file for file in files if file.kind == kind]:
            return ours + unreadable
    if unreadable:
        cached(_inspect, unreadable[0].path)  # raises, with the cause
    if raw := next((file for file in files if file.kind == f"{release.name}, raw"), None):
        way_on = ", or read it as the dataset seed-raw" if release is SEED else ""
        folder = Path(release.folder).name
        raise OtherData(f"{raw.path}: holds raw EEG, not features. Add the download's {folder}{way_on}.")
    raise NotFound(release.name, root, f"{Path(release.folder).name}/.../1_{release.dates[0][0]}.mat")


def _inspect(path: Path) -> tuple[str, list[int]]:
    """Returns which corpus and kind of data the file holds, and the number of windows in each clip.

    Raises an InputError if a file of features lacks a clip, or has one of the wrong shape.
    """
    contents = mat_contents(path)
    by_clips = {SEED.clips: SEED.name, SEED_IV.clips: SEED_IV.name}
    if (raw := sum(bool(re.search(r"_eeg\d+$", key)) for key in contents)) in by_clips:
        return f"{by_clips[raw]}, raw", []
    if not any(key.startswith(("de_", "psd_")) for key in contents):
        return "other", []
    clips = SEED_IV.clips if any(key in contents for key in _keys(SEED_IV.clips)[SEED.clips :]) else SEED.clips
    windows = []
    for key in _keys(clips):
        if key not in contents:
            raise damaged(path, f"it lacks the variable {key}")
        shape = contents[key][0]
        if len(shape) != 3 or shape[0] != len(CHANNELS) or len(BANDS) not in shape[1:] or 0 in shape:
            raise InputError(f"{path}: {key} has shape {shape}, not (62, windows, 5). Use the file as downloaded.")
        windows.append(shape[1] * shape[2] // len(BANDS))
    if clips == SEED.clips and (
        path.parent.name.lower().endswith("_4s") or np.allclose(windows, np.divide(SEED.windows[0], 4), atol=1)
    ):
        return _SEED_4S, windows
    return by_clips[clips], windows


def _features(path: Path, name: str, subject: int, session: int) -> Corpus:
    """Returns the DE features in one session's file of the release with this `name`, with the release's labels."""
    release = RELEASES[name]
    _inspect(path)
    variables = mat_variables(path, [MARKER, *_keys(release.clips)])
    arrays = [variables[key] for key in _keys(release.clips)]
    bands_last = all(array.shape[2] == len(BANDS) for array in arrays)
    return corpus_of_clips(
        str(path),
        [array.transpose((1, 0, 2) if bands_last else (2, 0, 1)) for array in arrays],
        release.labels(session),
        str(subject),
        session,
        CHANNELS,
        tuple(BANDS),
        window_seconds=release.window_seconds,
        simulated=MARKER in variables,
    )


def seed_session(path: Path, paths: Sequence[Path]) -> int:
    """Returns a file's session: the rank of its date among that subject's dates in `paths`.

    Where files are missing, the release's known dates or the folder's name decide first. Raises an InputError if the
    subject has more than three dates.
    """
    subject, date = _subject_and_date(path)
    dates = sorted({day for person, day in map(_subject_and_date, paths) if person == subject})
    if len(dates) > len(SEED.dates):
        raise InputError(f"{path}: subject {subject} has {len(dates)} dates, but SEED has 3. Move the extra away.")
    rank = dates.index(date) + 1
    return rank if len(dates) == len(SEED.dates) else SEED.session_on(subject, date) or _folder_session(path) or rank


def _seed_iv_session(file: Surveyed) -> int:
    """Returns the file's session, from its clip lengths, its date or its folder.

    Raises an InputError if none of them tells, or if it lies in the wrong folder, since each session has its own
    labels.
    """
    by_windows = next((n for n, windows in enumerate(SEED_IV.windows, 1) if windows == file.windows), None)
    evident, folder = by_windows or SEED_IV.session_on(*_subject_and_date(file.path)), _folder_session(file.path)
    if evident and folder and evident != folder:
        clue = "clip lengths" if by_windows else "date"
        raise InputError(
            f"{file.path}: lies in the folder of session {folder}, but by its {clue} it is session {evident}, "
            f"which has other labels. Move it to the folder {evident}."
        )
    if session := evident or folder:
        return session
    raise InputError(f"{file.path}: cannot tell which SEED-IV session this is. Put it in a folder named 1, 2 or 3.")


def _folder_session(path: Path) -> int | None:
    """Returns the session if the file's folder is named 1, 2 or 3, and otherwise None."""
    return {"1": 1, "2": 2, "3": 3}.get(path.parent.name)


def _subject_and_date(path: Path) -> tuple[int, int]:
    """Returns the two numbers in a name such as 1_20131027.mat."""
    subject, date = path.stem.split("_")
    return int(subject), int(date)


def _keys(clips: int) -> list[str]:
    """Returns the names of the MATLAB variables that hold the DE of this many clips."""
    return [f"de_LDS{clip}" for clip in range(1, clips + 1)]

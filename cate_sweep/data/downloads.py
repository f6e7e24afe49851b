"""Finds a built-in dataset's files by their content, since names such as s01.mat are common to many datasets."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path

from cate_sweep.data.assemble import differing_copies
from cate_sweep.data.cache import cached
from cate_sweep.data.dataset import ReadRequest
from cate_sweep.data.disk import NotFound, OtherData, find
from cate_sweep.data.recording import Recording
from cate_sweep.errors import InputError


def own_files(request: ReadRequest, pattern: str, why_not: Callable[[Path], str], example: str) -> list[Path]:
    """Returns the dataset's files among those whose names match the pattern.

    A file that holds something else is skipped. But if none of the dataset's files has its name, and it lies in one
    of the dataset's folders or in a folder of only unreadable files, it raises an InputError: a subject would
    otherwise go missing silently. If the dataset has no files at all, it raises `OtherData` or `NotFound`.

    Args:
        request: Names the dataset, and the folder to search.
        pattern: A regular expression for the names of the files.
        why_not: Takes a file, and returns the message that says what else it holds, or "" for one of the dataset's.
        example: One file of the download, in its folder.
    """
    causes, unreadable = {}, set()
    for path in find(request.folder, pattern):
        try:
            causes[path] = cached(why_not, path)
        except InputError as error:
            causes[path] = str(error)
            unreadable.add(path)
    own = [path for path, cause in causes.items() if not cause]
    names, own_folders = {path.stem.lower() for path in own}, {path.parent for path in own}
    readable_folders = {path.parent for path in causes if path not in unreadable}
    for path in (path for path in causes if path.stem.lower() not in names):
        is_in_place = path.parent in own_folders or path.parent.name.lower() == Path(example).parent.name.lower()
        if is_in_place or (own and path.parent not in readable_folders):
            raise InputError(causes[path])
    if causes and not own:
        raise OtherData(next(iter(causes.values())))
    if not own:
        raise NotFound(request.name, request.folder, example)
    return own


def number_in(path: Path) -> int:
    """Returns the first number in a file's name, which in every download is the subject's."""
    return int(re.findall("[0-9]+", path.name)[0])


def once_each(sessions: Iterable[Sequence[Recording]]) -> Iterator[Recording]:
    """Yields the recordings of each subject's session once, since a download may lie in a folder twice.

    Raises an InputError if two copies of a session differ.
    """
    seen: dict[Hashable, Sequence[Recording]] = {}
    for recordings in sessions:
        first = seen.setdefault((recordings[0].subject, recordings[0].session), recordings)
        if first is recordings:
            yield from recordings
        elif [(each.content, each.label) for each in first] != [(each.content, each.label) for each in recordings]:
            raise differing_copies(first[0], recordings[0])

"""Epochs and arrays that are handed to `cate_sweep.run`. They are saved in the cache, so that `export` finds them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cate_sweep.data.array_files import DamagedCache
from cate_sweep.data.cache import restore_entry, store_entry
from cate_sweep.data.custom.arrays import recordings_of_arrays
from cate_sweep.data.dataset import RawDataset, ReadRequest
from cate_sweep.data.formats.mne_objects import convert, is_mne
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.data.recording import Recording
from cate_sweep.errors import InputError
from cate_sweep.hashing import digest

_KEY = "recordings"


class PythonObjects(RawDataset):
    """A dataset that came from Python. `python` is the name under which the cache holds it."""

    python: str

    def read(self, request: ReadRequest) -> list[Recording]:
        try:
            return restore_entry(self.python, _KEY)
        except DamagedCache:
            raise InputError(
                f"{request.name} was given from Python, and is no longer in the cache. "
                "Call cate_sweep.run with it again, which trains nothing twice."
            ) from None


def save_objects(name: str, value: Any, units: str | None = None) -> str:
    """Puts a dataset into the cache, and returns the `python` key that names it there.

    Raises an InputError if it is empty or of an unsupported type.
    """
    recordings = [recording.stored() for recording in _recordings(name, value, units)]
    if not recordings:
        raise InputError(f"datasets['{name}'] is empty. Give it some Epochs, or arrays.")
    store_entry(saved := f"python-{digest([each.identity for each in recordings])}", _KEY, recordings)
    return saved


def _recordings(name: str, value: Any, units: str | None, subject: object = 1) -> Iterator[Recording]:
    """Yields the recordings in a Recording, an MNE object, a dict of arrays, a dict by subject, or a list.

    Raises an InputError for any other value, or for a list of MNE objects that do not name their subjects.
    """
    if isinstance(value, Recording):
        yield replace(value, name=value.name or f"{name}, subject {value.subject}, session {value.session}")
    elif is_mne(value):
        yield from _of_mne(name, value, units, subject)
    elif isinstance(value, Mapping) and any(map(is_mne, value.values())):
        for key, eeg in value.items():
            yield from _recordings(name, eeg, units, key)
    elif isinstance(value, Mapping):
        yield from recordings_of_arrays(name, value, units)
    elif isinstance(value, list | tuple) and all(is_mne(each) or isinstance(each, Recording) for each in value):
        for number, each in enumerate(value, 1):
            if is_mne(each) and len(value) > 1 and "subject" not in _metadata(each):
                raise InputError(
                    f"datasets['{name}'] does not say whose each item is. Give a dict such as "
                    "{'s1': epochs1, 's2': epochs2}, or add a column 'subject' to each one's metadata."
                )
            yield from _recordings(f"{name}, item {number}", each, units)
    else:
        raise InputError(
            f"datasets['{name}'] should be mne.Epochs, a dict of them by subject, or a dict of the arrays "
            f"x, y, subject, sfreq and ch_names, not a {type(value).__name__}."
        )


def _of_mne(name: str, eeg: Any, units: str | None, subject: object) -> Iterator[Recording]:
    """Yields a recording for each subject and session in an MNE object's metadata, by default `subject` and 1."""
    metadata = _metadata(eeg)
    groups: dict[tuple, list[int]] = {}
    for row in range(len(eeg.events) if metadata else 1):
        place = tuple(
            metadata[key][row] if key in metadata else default
            for key, default in (("subject", subject), ("session", 1))
        )
        groups.setdefault(place, []).append(row)
    for (person, session), rows in groups.items():
        part = eeg[np.array(rows)] if len(groups) > 1 else eeg
        recording = convert(part, f"{name}, subject {person}, session {session}", FileOptions(units))
        yield replace(recording, subject=person, session=session)


def _metadata(eeg: Any) -> dict[str, list]:
    """Returns the `subject` and `session` columns of an Epochs' metadata, as far as it has them."""
    frame = getattr(eeg, "metadata", None)
    if frame is None:
        return {}
    return {str(key).lower(): frame[key].tolist() for key in frame if str(key).lower() in ("subject", "session")}

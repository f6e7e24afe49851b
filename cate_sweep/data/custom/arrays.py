"""`arrays: FILE.npz`: clips that are already cut, as NumPy arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data.cache import cached
from cate_sweep.data.dataset import RawDataset, ReadRequest
from cate_sweep.data.formats.table import MISSING, lookalike_key
from cate_sweep.data.recording import Recording
from cate_sweep.data.sessions import parse_session
from cate_sweep.data.units import MICROVOLTS
from cate_sweep.errors import InputError, suggest

_REQUIRED = ("x", "y", "subject", "sfreq", "ch_names")
_OPTIONAL = ("session", "tmin")


class ArraysFile(RawDataset):
    """An .npz file with `x` as (clips, channels, times) in microvolts, `y`, `subject`, `sfreq` and `ch_names`.

    It may also hold `session`, and `tmin`: the seconds from the event to each clip's first sample.
    """

    arrays: Path

    def read(self, request: ReadRequest) -> list[Recording]:
        return cached(_read_npz, self.arrays, self.units)


def recordings_of_arrays(source: object, arrays: Mapping[str, Any], units: str | None = None) -> list[Recording]:
    """Returns a recording for each session of each subject, with its clips in the order given.

    Their samples are moved to the cache. Raises an InputError for a missing, misspelt or misshapen array.
    """
    for key in _REQUIRED:
        if key not in arrays:
            raise InputError(f"{source}: has no array '{key}'. It needs {', '.join(_REQUIRED)}.")
    for key in arrays.keys() - {*_REQUIRED, *_OPTIONAL}:
        if (hint := suggest(key, _OPTIONAL)).startswith("Did"):
            raise InputError(f"{source}: has an array '{key}', which is not read. {hint}")
    x = np.asarray(arrays["x"])
    if x.ndim != 3 or x.dtype.kind not in "fiu" or not x.size:
        raise InputError(f"{source}: 'x' should be numbers as (clips, channels, times), not {x.dtype} {x.shape}.")
    labels, subjects = (_names(source, key, arrays[key], len(x)) for key in ("y", "subject"))
    sessions = [parse_session(name) for name in _names(source, "session", arrays.get("session", 1), len(x))]
    try:
        sfreq, tmin = (float(np.asarray(arrays.get(key, 0)).item()) for key in ("sfreq", "tmin"))
    except TypeError, ValueError:
        raise InputError(f"{source}: 'sfreq' and 'tmin' should each be one number.") from None
    rows: dict[tuple, list[int]] = {}
    for row, place in enumerate(zip(subjects, sessions, strict=True)):
        rows.setdefault(place, []).append(row)
    return [
        Recording.from_clips(
            x[own] * MICROVOLTS[units or "uV"],
            [labels[row] for row in own],
            sfreq,
            np.ravel(arrays["ch_names"]).astype(str).tolist(),
            tmin,
            name=f"{source}, subject {subject}, session {session}",
            subject=subject,
            session=session,
            units_stated=bool(units),
        ).stored()
        for (subject, session), own in rows.items()
    ]


def _read_npz(path: Path, units: str | None) -> list[Recording]:
    """Returns the recordings in an .npz file. Raises an InputError if it is not one, or holds Python objects."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise InputError(f"{path}: is no .npz file. Write one with numpy.savez(file, x=..., y=..., subject=...).")
    arrays = {}
    with np.load(path, allow_pickle=False) as archive:
        for key in archive.files:
            try:
                arrays[key] = archive[key]
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                raise InputError(
                    f"{path}: '{key}' holds Python objects, which are not loaded because they can run code. "
                    f"Save it as numpy.array({key}, dtype=str)."
                ) from None
    return recordings_of_arrays(path, arrays, units)


def _names(source: object, key: str, values: Any, count: int) -> list[str]:
    """Returns the array `key` as a text for each of `count` clips. A single value stands for all of them.

    Raises an InputError for a wrong length, a missing value, or two labels or subjects that look alike.
    """
    values = np.asarray(values).squeeze()
    if values.shape not in ((), (count,)):
        raise InputError(
            f"{source}: '{key}' has the shape {values.shape}, but needs one entry for each of {count} clips."
        )
    if values.dtype.kind == "f" and np.isfinite(values).all() and (values == values.round()).all():
        values = values.astype(int)
    names = [name.strip() for name in np.broadcast_to(values, count).astype(str).tolist()]
    seen: dict[str, str] = {}
    for name in dict.fromkeys(names):
        if not name or name in MISSING or name == "None" or not name.isprintable():
            raise InputError(f"{source}: '{key}' is {name!r} for clip {names.index(name) + 1}. Fill it in.")
        if key != "session" and (other := seen.setdefault(lookalike_key(name), name)) != name:
            raise InputError(
                f"{source}: '{key}' has both '{name}' and '{other}'. Spell them the same, or clearly apart."
            )
    return names

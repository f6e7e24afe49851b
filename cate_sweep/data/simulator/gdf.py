"""Writes GDF 2.10, the container of the BCI competition. No library for Python does."""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cate_sweep.data.disk import MARKER
from cate_sweep.files import atomic

LIMIT = 1600.0  # microvolts; missing samples are stored as the lowest value
_MICROVOLTS, _INT16, _STEPS = 4275, 3, 32000


def write_gdf(path: Path, x: np.ndarray, rate: int, names: Sequence[str], events: Sequence[tuple[int, int]]) -> None:
    """Writes `x`, which is (times, channels) in microvolts. An event is a sample, counted from 0, and a code."""
    times, count = x.shape
    fixed = struct.pack("<8s176sH50xqIIH2x", b"GDF 2.10", MARKER.encode(), count + 1, times, 1, rate, count)
    fields = [
        ("86x", ()),
        ("H", (_MICROVOLTS,)),
        *(("d", (bound,)) for bound in (-LIMIT, LIMIT, -_STEPS, _STEPS)),
        ("68x", ()),
        *(("f", (hertz,)) for hertz in (100, 0.5, 50)),  # low-pass, high-pass, notch
        ("i", (1,)),  # samples in a record
        ("i", (_INT16,)),
        ("32x", ()),
    ]
    samples, codes = np.array(sorted(events)).T
    with atomic(path) as draft, draft.open("wb") as file:
        file.write(fixed + b"".join(struct.pack("16s", name.encode()) for name in names))
        file.write(b"".join(struct.pack(f"<{form}", *value) * count for form, value in fields))
        file.write(np.rint(np.nan_to_num(x, nan=-LIMIT).clip(-LIMIT, LIMIT) * (_STEPS / LIMIT)).astype("<i2").tobytes())
        file.write(b"\x01" + len(events).to_bytes(3, "little") + struct.pack("<f", rate))
        file.write((samples + 1).astype("<u4").tobytes() + codes.astype("<u2").tobytes())

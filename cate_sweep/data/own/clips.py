"""Which rows of a feature table belong together, so that no split can part them."""

from itertools import groupby
from typing import TypeVar

import numpy as np

from cate_sweep.data.own.table import Table, whole_number

T = TypeVar("T")
Rows = list[tuple[int, dict[str, str]]]  # each row's number, and its cells other than features


def clips_of(table: Table, rows: Rows, rule: str | None) -> dict[tuple[str, int], list[list[int]]]:
    """Each subject's sessions as clips, and each clip as positions in `rows`."""
    sittings: dict[tuple[str, int], list[int]] = {}
    for at, (number, cells) in enumerate(rows):
        sittings.setdefault((cells.get("subject", "1"), table.session(number, cells.get("session", "1"))), []).append(
            at
        )
    for role in ("subject", "label"):
        table.refuse_lookalikes(role, {cells.get(role, ""): number for number, cells in reversed(rows)})
    if "clip" in rows[0][1]:
        return {place: _named_clips(table, rows, members) for place, members in sittings.items()}
    if rule == "rows":
        return {place: [[at] for at in members] for place, members in sittings.items()}
    return {
        place: [list(run) for _, run in groupby(members, lambda at: rows[at][1].get("label"))]
        for place, members in sittings.items()
    }


def _named_clips(table: Table, rows: Rows, members: list[int]) -> list[list[int]]:
    clips: dict[str, list[int]] = {}
    for at in members:
        number, cells = rows[at]
        clip = clips.setdefault(cells["clip"], [])
        clip.append(at)
        first, opening = rows[clip[0]]
        if cells.get("label") != opening.get("label"):
            raise table.fault(
                number,
                f"clip {cells['clip']} is labelled '{cells['label']}' here, but '{opening['label']}' in row {first}. "
                "Give each clip of a subject's session its own name.",
            )
    table.refuse_lookalikes("clip", {name: rows[clip[0]][0] for name, clip in clips.items()})
    windows = [_in_order(clip, [rows[at][1].get("window", "") for at in clip]) for clip in clips.values()]
    return _in_order(windows, list(clips))


def _in_order(items: list[T], names: list[str]) -> list[T]:
    """By number where all names are numbers, and else as they stand."""
    numbers = [whole_number(name) for name in names]
    return items if None in numbers else [items[at] for at in np.argsort(np.array(numbers), kind="stable")]


def refuse_repeats(table: Table, rows: Rows, x: np.ndarray, clips: list[list[int]]) -> None:
    """Equal rows in different clips are a copy, where they have too many different values to be a coincidence."""
    seen: dict[bytes, tuple[int, int]] = {}
    for clip, members in enumerate(clips):
        for at in members:
            first_clip, first = seen.setdefault(x[at].tobytes(), (clip, at))
            if first_clip != clip and len(np.unique(x[at])) >= 8:
                cause = f"repeats the features of row {rows[first][0]}, so they could be trained and tested on."
                raise table.fault(rows[at][0], f"{cause} Remove the copy.")

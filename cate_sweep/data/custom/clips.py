"""Works out which rows of a feature table form a clip, so that they stay on one side of every split."""

from itertools import groupby

import numpy as np

from cate_sweep.data.formats.table import Table
from cate_sweep.data.sessions import Session, parse_session, whole_number

Rows = list[tuple[int, dict[str, str]]]  # each row's number, and its cells other than features


def clips_of(table: Table, rows: Rows, rule: str | None) -> dict[tuple[str, Session], list[list[int]]]:
    """Returns the clips of each subject's session, and each clip as positions in `rows`.

    Without a `clip` column, each row is a clip under the rule "rows", and otherwise each run of one label is. Raises an
    InputError for names that look alike, or for a clip with two labels.
    """
    sessions = {name: parse_session(name) for name in {cells.get("session", "1") for _, cells in rows}}
    members: dict[tuple[str, Session], list[int]] = {}
    for at, (_, cells) in enumerate(rows):
        members.setdefault((cells.get("subject", "1"), sessions[cells.get("session", "1")]), []).append(at)
    for role in ("subject", "label"):
        table.refuse_lookalikes(role, {cells.get(role, ""): number for number, cells in reversed(rows)})
    table.refuse_lookalikes("session", {str(session): rows[own[0]][0] for (_, session), own in members.items()})
    if "clip" in rows[0][1]:
        return {place: _named_clips(table, rows, own) for place, own in members.items()}
    if rule == "rows":
        return {place: [[at] for at in own] for place, own in members.items()}
    return {
        place: [list(run) for _, run in groupby(own, lambda at: rows[at][1].get("label"))]
        for place, own in members.items()
    }


def _named_clips(table: Table, rows: Rows, members: list[int]) -> list[list[int]]:
    """Groups one session's rows by their `clip` cell. Clips and windows are sorted where they are numbered.

    Raises an InputError if a clip has two labels, or if two clips' names look alike.
    """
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


def _in_order[T](items: list[T], names: list[str]) -> list[T]:
    """Sorts the items by their names where all of these are whole numbers, and otherwise keeps their order."""
    numbers = [whole_number(name) for name in names]
    return items if None in numbers else [items[at] for at in np.argsort(np.array(numbers), kind="stable")]

"""Deciding which estimators are fitted together. Those on one split stay together, since they can share steps."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cate_sweep.planning.costs import Costs
from cate_sweep.planning.trials import StageRun

_PACKS_PER_WORKER = 2  # Each worker gets at least this many packs, since the time of a fit is only a guess.
_LONGEST = 20.0  # A pack is full once its estimated time reaches this many seconds.
_PACK_BYTES = 2**28  # A pack is also full once its samples take this many bytes.


def group_estimators(
    stage_runs: Sequence[StageRun], costs: Costs, workers: int, most_members: int
) -> Iterator[list[StageRun]]:
    """Yields the members of each pack. They have one seed, and may differ in all else."""
    by_split = defaultdict(list)
    for stage_run in sorted(stage_runs, key=lambda stage_run: stage_run.seed):
        by_split[stage_run.seed, stage_run.split].append(stage_run)
    longest = min(_LONGEST, sum(map(costs.seconds, stage_runs)) / (_PACKS_PER_WORKER * workers))
    pack: list[StageRun] = []
    seconds = held = 0.0
    for group in by_split.values():
        # A split's estimators are divided only where a pack is too small for them, or where workers would idle.
        size = min(most_members, math.ceil(len(group) / math.ceil(workers / len(by_split))))
        for part in (group[first : first + size] for first in range(0, len(group), size)):
            is_full = seconds >= longest or held >= _PACK_BYTES or len(pack) + len(part) > most_members
            if pack and (is_full or pack[0].seed != part[0].seed):
                yield pack
                pack, seconds, held = [], 0.0, 0.0
            pack += part
            seconds += sum(map(costs.seconds, part))
            held += costs.data_bytes(part[0])
    if pack:
        yield pack

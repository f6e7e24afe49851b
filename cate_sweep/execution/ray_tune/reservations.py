"""Ray loses a CPU or GPU for good if its placement group is removed while it is being placed.

Tune does that whenever a worker that it reuses takes a trial for which it has just asked for a new one.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from ray.util import placement_group_table, remove_placement_group
from ray.util.placement_group import PlacementGroup

_IN_FLIGHT = "QUEUED", "SCHEDULING_STARTED"
_PATIENCE_SECONDS = 2


@contextmanager
def removed_with_care() -> Iterator[None]:
    with (
        patch("ray.util.remove_placement_group", _remove_once_settled),
        patch("ray.air.execution.resources.placement_group.remove_placement_group", _remove_once_settled),
    ):
        yield


def _remove_once_settled(group: PlacementGroup) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while placement_group_table(group)["stats"]["scheduling_state"] in _IN_FLIGHT and time.monotonic() < deadline:
        time.sleep(0.002)
    remove_placement_group(group)

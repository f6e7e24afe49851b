"""The interface of the two executors, and the choice between them."""

from typing import Protocol

from cate_sweep.execution.driver import Driver
from cate_sweep.execution.hardware import Machine
from cate_sweep.planning.plan import Plan

_RAY_START_SECONDS = 5


class Executor(Protocol):
    """Something that trains packs: `RayExecutor` or `LocalExecutor`."""

    def machines(self) -> list[Machine]:
        """Returns the resources of each machine that can train now."""

    def execute(self, driver: Driver, slots: int) -> None:
        """Takes packs from the driver until none is left, at most `slots` at once, and passes on their messages."""


def is_less_work_than_starting_ray(plan: Plan) -> bool:
    """Returns whether one core would finish the plan before Ray had started. It is False for an unfinished search."""
    seconds = 0.0
    for stage_run in plan.stage_runs.values():
        seconds += plan.costs.seconds(stage_run)
        if seconds > _RAY_START_SECONDS:
            return False
    return not plan.is_searching

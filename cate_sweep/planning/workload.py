"""A summary of a plan's work, from which the packer decides how to run it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from cate_sweep.planning.trials import StageRun


@dataclass(frozen=True)
class Workload:
    """How much of each kind of training a whole plan holds, finished trials included.

    Resuming does not change it, so a resumed sweep compiles and stacks, and therefore rounds, as the first run did.
    """

    compile: bool | None  # the search space's key; None leaves the choice to the packer
    _runs: Mapping[str, int]
    _steps: Mapping[Hashable, int]

    @classmethod
    def of(cls, stage_runs: Iterable[StageRun], rounds: int, compile: bool | None) -> Self:
        """Sums up the stage runs that are known at the start. Searches repeat those about `rounds` times."""
        runs: Counter[str] = Counter()
        steps: Counter[Hashable] = Counter()
        for stage_run in stage_runs:
            runs[stage_run.stage.name] += 1
            steps[_step_key(stage_run)] += stage_run.steps * rounds
        return cls(compile, runs, steps)

    def runs_like(self, stage_run: StageRun) -> int:
        """Returns the number of stage runs whose stage has the same name as this one's."""
        return self._runs.get(stage_run.stage.name, 0)

    def steps_like(self, stage_run: StageRun) -> int:
        """Returns the number of training steps that could use the same compiled step as this stage run."""
        return self._steps.get(_step_key(stage_run), 0)


def _step_key(stage_run: StageRun) -> Hashable:
    return stage_run.stage.network, stage_run.shape

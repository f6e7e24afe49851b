"""The local executor, which trains in the calling process, where `print`, `breakpoint()` and profilers work."""

from collections.abc import Mapping, Sequence

from cate_sweep.engine.pack import Arrays, Options
from cate_sweep.execution import interrupts
from cate_sweep.execution.driver import Driver
from cate_sweep.execution.hardware import Machine, this_machine
from cate_sweep.execution.job import Finished, Job
from cate_sweep.execution.messages import Completed
from cate_sweep.execution.worker import train, work
from cate_sweep.planning.trials import StageRun


class LocalExecutor:
    """Trains one pack after another."""

    def machines(self) -> list[Machine]:
        return [this_machine()]

    def execute(self, driver: Driver, slots: int) -> None:
        while pack := driver.take():
            for message in work(driver.job(pack)):
                with interrupts.deferred():
                    driver.receive(pack, message)


def train_locally(
    stage_runs: Sequence[StageRun], options: Options, known_weights: Mapping[str, Arrays] | None = None
) -> list[Finished]:
    """Trains stage runs as one pack, outside of any sweep, and returns their results.

    Their earlier stages are trained first, except for those whose id is in `known_weights`.

    An estimator's error is raised as `RuntimeError`.
    """
    inherited = dict(known_weights or {})
    parents = {each.parent.id: each.parent for each in stage_runs if each.parent and each.parent.id not in inherited}
    if parents:
        results = train_locally(list(parents.values()), options, known_weights)
        inherited |= {id: finished.weights or {} for id, finished in zip(parents, results, strict=True)}
    *_, last = train(Job(list(stage_runs), options, threads=1, inherited=inherited))
    assert isinstance(last, Completed)
    if error := next((finished.error for finished in last.results if finished.error), None):
        raise RuntimeError(error)
    return last.results

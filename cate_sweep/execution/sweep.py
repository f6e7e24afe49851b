"""One run of a sweep: plan it, train the trials that its folder lacks, and merge their results."""

import logging
from contextlib import suppress
from pathlib import Path

from cate_sweep.errors import InputError
from cate_sweep.execution import slurm
from cate_sweep.execution.completion import report_completion
from cate_sweep.execution.driver import Driver
from cate_sweep.execution.executor import Executor, is_less_work_than_starting_ray
from cate_sweep.execution.hardware import capacity, choose_device, choose_dtype
from cate_sweep.execution.local import LocalExecutor
from cate_sweep.execution.monitor import Monitor
from cate_sweep.execution.packing import Packer
from cate_sweep.execution.ray_tune.executor import RayExecutor
from cate_sweep.execution.request import RunRequest
from cate_sweep.execution.reuse import Replacement, check_folder
from cate_sweep.notices import OnceFilter, relayed_warnings
from cate_sweep.planning.describe import describe_plan
from cate_sweep.planning.plan import Plan
from cate_sweep.planning.resume import remaining_trials
from cate_sweep.planning.trials import Trial
from cate_sweep.space import load_space
from cate_sweep.store import Results, Store
from cate_sweep.store.format import SPACE_FILE
from cate_sweep.store.lookup import finished_trials

log = logging.getLogger(__name__)


class Sweep:
    """A planned sweep. Creating it reads the data and chooses the device, and raises `InputError` for any mistake."""

    def __init__(self, request: RunRequest, ray: RayExecutor) -> None:
        self._request, self._folder, self._ray = request, request.folder, ray
        space, self._once = request.space, OnceFilter()
        self._cluster = ray.expected_machines(wait=space.device == "auto") if request.address else None
        try:
            self._device = choose_device(space, None if request.address == slurm.ADDRESS else self._cluster)
            earlier = _earlier_dtype(self._folder) if request.address else None
            dtype = choose_dtype(space, self._device, bool(request.address), earlier)
            with self._once.applied(), relayed_warnings(log.warning):
                self._plan = Plan(space.model_copy(update={"compute_dtype": dtype}), dtype)
        except InputError as error:
            raise InputError(f"{request.name}: {error}") from error.__cause__
        check_folder(self._folder, self._plan, request.demo)

    def describe(self) -> str:
        """Returns what `run` would train, and what it would archive."""
        plan, folder = self._plan, self._folder
        remaining = self._remaining(finished := finished_trials(folder))
        archived = Replacement(self._request, plan, finished, bool(remaining)).describe()
        return "\n".join([describe_plan(plan, len(remaining), folder, self._device), *archived])

    def run(self) -> Results:
        """Trains the remaining trials. Whatever stops it, those that have finished are merged into the results."""
        plan, folder = self._plan, self._folder
        if not folder.exists():
            self._remaining(set())  # so that a model that cannot run leaves no folder
        with Store(folder) as store, self._once.applied():
            remaining = self._remaining(finished := store.finished())
            Replacement(self._request, plan, finished, bool(remaining)).carry_out(store)
            with Monitor(self._request, plan, remaining) as monitor:
                try:
                    failures = self._train(store, remaining, monitor) if remaining else []
                finally:
                    store.write_plan(stored := plan.stored())
                    store.merge(stored)
            return report_completion(Results(folder), plan, len(remaining), failures)

    def _remaining(self, finished: set[str]) -> list[Trial]:
        """Returns the trials that are left to train, after checking their models."""
        with self._once.applied(), relayed_warnings(log.warning):
            return remaining_trials(self._plan, self._folder, finished)

    def _train(self, store: Store, trials: list[Trial], monitor: Monitor) -> list[tuple[Trial, str]]:
        """Trains these trials while showing progress, and returns those that failed, each with its error."""
        plan, executor = self._plan, self._choose_executor()
        debugging = self._request.executor == "local"
        machines = self._cluster or executor.machines()
        if self._device == "cuda" and self._cluster is None and not machines[0].get("GPU"):
            raise InputError("PyTorch finds a GPU here, but Ray does not. Use --executor local.")
        room = capacity(machines, self._device)
        packer = Packer(plan.workload, plan.costs, self._device, room, self._request.pack, debugging)
        driver = Driver(plan, store, trials, packer, monitor)
        executor.execute(driver, packer.slots)
        return driver.failures

    def _choose_executor(self) -> Executor:
        """Returns the executor that was asked for. Under "auto", a tiny sweep trains locally and any other on Ray."""
        if self._request.needs_ray:
            return self._ray
        if self._request.executor == "local" or is_less_work_than_starting_ray(self._plan):
            return LocalExecutor()
        return self._ray


def _earlier_dtype(folder: Path) -> str | None:
    """Returns the `compute_dtype` of the last run into this folder, if there was one."""
    with suppress(OSError, InputError):
        return load_space(folder / SPACE_FILE).compute_dtype
    return None

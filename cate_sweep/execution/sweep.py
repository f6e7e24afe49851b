"""One run of a sweep: plan it, train the trials that its folder lacks, and merge their results."""

from contextlib import suppress
from pathlib import Path

from cate_sweep.errors import InputError
from cate_sweep.execution.completion import report_completion
from cate_sweep.execution.driver import Driver
from cate_sweep.execution.executor import Executor, is_less_work_than_starting_ray
from cate_sweep.execution.hardware import capacity, choose_device, choose_dtype
from cate_sweep.execution.local import LocalExecutor
from cate_sweep.execution.monitor import Monitor
from cate_sweep.execution.packing import Packer
from cate_sweep.execution.ray_tune.executor import RayExecutor
from cate_sweep.execution.request import RunRequest
from cate_sweep.files import atomic
from cate_sweep.planning.describe import describe_plan
from cate_sweep.planning.plan import Plan
from cate_sweep.planning.resume import remaining_trials
from cate_sweep.planning.trials import Trial
from cate_sweep.space import load_space, yaml_text
from cate_sweep.store import Results, Store
from cate_sweep.store.format import file_of
from cate_sweep.store.writer import finished_trials


class Sweep:
    """A planned sweep. Creating it reads the data and chooses the device, and raises `InputError` for any mistake."""

    def __init__(self, request: RunRequest, ray: RayExecutor) -> None:
        self._request, self._folder, self._ray = request, request.folder, ray
        space = request.space
        self._cluster = ray.expected_machines(wait=space.device == "auto") if request.address else None
        try:
            self._device = choose_device(space, self._cluster)
            earlier = _earlier_dtype(self._folder) if request.address else None
            dtype = choose_dtype(space, self._device, bool(request.address), earlier)
            self._plan = Plan(space.model_copy(update={"compute_dtype": dtype}), dtype)
        except InputError as error:
            raise InputError(f"{request.name}: {error}") from error.__cause__

    def describe(self) -> str:
        """Returns what `run` would train."""
        remaining = remaining_trials(self._plan, self._folder, finished_trials(self._folder))
        return describe_plan(self._plan, len(remaining), self._folder, self._device)

    def run(self) -> Results:
        """Trains the remaining trials. Whatever stops it, those that have finished are merged into the results."""
        plan, folder = self._plan, self._folder
        if (folder / "sweep.yaml").exists() and not file_of(folder, "plan").exists():
            raise InputError(f"{folder} has a sweep.yaml that this run would overwrite. Choose another --out.")
        if not folder.exists():
            remaining_trials(plan, folder, set())  # so that a model that cannot run leaves no folder
        with Store(folder) as store:
            remaining = remaining_trials(plan, folder, store.finished())
            store.write_plan(plan.stored())
            _write_space(plan, folder / "sweep.yaml")
            with Monitor(self._request, plan, remaining) as monitor:
                try:
                    failures = self._train(store, remaining, monitor) if remaining else []
                finally:
                    store.write_plan(stored := plan.stored())
                    store.merge(stored)
            return report_completion(Results(folder), plan, len(remaining), failures)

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
        return load_space(folder / "sweep.yaml").compute_dtype
    return None


def _write_space(plan: Plan, path: Path) -> None:
    """Writes the search space as YAML, with the parameters that all configs share under `params`."""
    space = plan.space.model_copy(update={"params": plan.configs.shared_params()})
    with atomic(path) as draft:
        draft.write_text(yaml_text.dump(space.document()), encoding="utf-8")

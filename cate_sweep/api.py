"""`run` and `dry_run`: one sweep, from its search space to its results."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cate_sweep import data as corpora
from cate_sweep.errors import InputError
from cate_sweep.execution.completion import report_completion
from cate_sweep.execution.driver import Driver
from cate_sweep.execution.hardware import Machine, capacity, choose_device, choose_dtype
from cate_sweep.execution.packing import Packer
from cate_sweep.execution.progress import Display, diverted
from cate_sweep.execution.ray_tune import machines, session
from cate_sweep.files import atomic
from cate_sweep.planning.describe import describe_plan
from cate_sweep.planning.plan import Plan
from cate_sweep.planning.resume import remaining_trials
from cate_sweep.planning.trials import Trial
from cate_sweep.space import Space, load_space, yaml_text
from cate_sweep.space.loading import Overrides
from cate_sweep.store import Results, Store
from cate_sweep.store.format import file_of
from cate_sweep.store.writer import finished_trials

PathLike = str | Path


def run(
    space: PathLike,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    demo: bool = False,
    overrides: Overrides = (),
    address: str | None = None,
    pack: int | None = None,
) -> Results:
    """Trains the trials of a search space that its folder does not hold yet, and returns all of its results.

    Args:
        space: The search space, a YAML file.
        data: The folder of the built-in datasets. By default, the space's `data` key or `CATE_SWEEP_DATA`.
        out: The folder for the results. By default, `results/<name>`.
        demo: Whether to run the space's small `demo` version, on simulated data.
        overrides: Changes to the file, as `{"params.lr": 1e-3}` or `["params.lr=1e-3"]`.
        address: A Ray cluster to join, such as "auto". By default, the sweep runs on this machine.
        pack: The number of trials to train together. By default, it follows from the models and the hardware.

    Raises:
        InputError: The space, the data or a method has a mistake. Nothing was trained.
        Incomplete: Some trials could not run, or all diverged. Its `results` holds what did finish.

    Example:
        results = cate_sweep.run("space.yaml", overrides={"params.lr": 1e-3})
        results.trials().groupby("task").accuracy.mean()
    """
    with _Sweep(space, data, out, demo, overrides, address, pack) as sweep:
        return sweep.run()


def dry_run(
    space: PathLike,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    demo: bool = False,
    overrides: Overrides = (),
    address: str | None = None,
    pack: int | None = None,
) -> str:
    """Makes every check that `run` makes, trains nothing, and returns a description of what would be trained.

    It takes the same arguments as `run`, and raises `InputError` where that would.

    Example:
        print(cate_sweep.dry_run("space.yaml"))
    """
    with _Sweep(space, data, out, demo, overrides, address, pack) as sweep:
        return sweep.describe()


class _Sweep(ExitStack):
    """One call of `run` or `dry_run`. Leaving its `with` block disconnects from a cluster that it joined."""

    def __init__(
        self,
        path: PathLike,
        data: PathLike | None = None,
        out: PathLike | None = None,
        demo: bool = False,
        overrides: Overrides = (),
        address: str | None = None,
        pack: int | None = None,
    ) -> None:
        super().__init__()
        self._path, self._address, self._pack = Path(path), address, pack
        self._cluster: list[Machine] | None = None
        self._space = _with_data(load_space(path, demo, overrides), data, demo)
        self._folder = Path(out) if out else Path("results", self._space.name)
        if any(place.is_file() for place in (self._folder, *self._folder.parents)):
            raise InputError(f"{self._folder} is, or lies under, a file. Name a folder with --out.")
        if pack is not None and pack < 1:
            raise InputError(f"A pack holds at least 1 trial, not {pack}.")

    def run(self) -> Results:
        plan = self._plan()
        if (self._folder / "sweep.yaml").exists() and not file_of(self._folder, "plan").exists():
            raise InputError(f"{self._folder} has a sweep.yaml that this run would overwrite. Choose another --out.")
        if not self._folder.exists():
            remaining_trials(plan, self._folder, set())  # so that a model that cannot run leaves no folder
        with Store(self._folder) as store:
            remaining = remaining_trials(plan, self._folder, store.finished())
            store.write_plan(plan.stored())
            _write_space(plan, self._folder / "sweep.yaml")
            try:
                failures = self._train(plan, store, remaining) if remaining else []
            finally:
                store.write_plan(stored := plan.stored())
                store.merge(stored)
            return report_completion(Results(self._folder), plan, len(remaining), failures)

    def describe(self) -> str:
        plan = self._plan()
        remaining = remaining_trials(plan, self._folder, finished_trials(self._folder))
        return describe_plan(plan, len(remaining), self._folder, self._device)

    def _plan(self) -> Plan:
        if self._address:
            self.enter_context(session.joined(self._address))
            self._cluster = machines.expected(wait=self._space.device == "auto")
        with _blaming(self._path):
            self._device = choose_device(self._space, self._cluster)
            earlier = _earlier_dtype(self._folder) if self._address else None
            dtype = choose_dtype(self._space, self._device, bool(self._address), earlier)
            return Plan(self._space.model_copy(update={"compute_dtype": dtype}), dtype)

    def _train(self, plan: Plan, store: Store, trials: list[Trial]) -> list[tuple[Trial, str]]:
        with ExitStack() as stack:
            display = stack.enter_context(Display())
            stack.enter_context(diverted(self._folder / "ray.log"))
            if not self._address:
                stack.enter_context(session.embedded())
            from cate_sweep.execution.ray_tune.tuner import tune_packs

            room = capacity(self._cluster or machines.live(), self._device)
            packer = Packer(plan.workload, plan.costs, self._device, room, self._pack)
            driver = Driver(plan, store, trials, packer, display)
            tune_packs(driver, packer.slots)
            return driver.failures


def _with_data(space: Space, data: PathLike | None, demo: bool) -> Space:
    if not demo:
        root = data or space.data or os.environ.get("CATE_SWEEP_DATA")
        return space.model_copy(update={"data": Path(root).expanduser().resolve() if root else None})
    if data:
        raise InputError("--demo runs on simulated data, and --data on yours. Give one of them.")
    names = [name for name in space.dataset_names if name in corpora.BUILT_IN and name not in space.datasets]
    changes = {"name": space.name.removesuffix("-demo") + "-demo", "compile": False}
    return space.model_copy(update=changes | {"data": corpora.demo_root(names) if names else None})


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__


def _earlier_dtype(folder: Path) -> str | None:
    with suppress(OSError, InputError):
        return load_space(folder / "sweep.yaml").compute_dtype
    return None


def _write_space(plan: Plan, path: Path) -> None:
    space = plan.space.model_copy(update={"params": plan.configs.shared_params()})
    with atomic(path) as draft:
        draft.write_text(yaml_text.dump(space.document()), encoding="utf-8")

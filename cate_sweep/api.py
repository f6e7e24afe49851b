"""One run of a sweep, from its file to its results."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from cate_sweep import data as corpora
from cate_sweep.errors import InputError
from cate_sweep.execution.completion import report_completion
from cate_sweep.execution.driver import Driver
from cate_sweep.execution.hardware import Machine, capacity, choose_device, choose_dtype
from cate_sweep.execution.packing import Packer
from cate_sweep.execution.progress import Display, diverted
from cate_sweep.execution.ray_tune import machines, session
from cate_sweep.files import atomic
from cate_sweep.planning.plan import Plan
from cate_sweep.planning.trials import Trial
from cate_sweep.space import Space, load_space, yaml_text
from cate_sweep.space.loading import Overrides
from cate_sweep.store import Results, Store
from cate_sweep.store.format import file_of
from cate_sweep.store.stages import Stages
from cate_sweep.store.writer import finished_trials, validation_scores

PathLike = str | Path


def run(space: PathLike, **options: Any) -> Results:
    """Trains the trials of a search space that `out` does not hold yet.

    The options are the command's: `data`, `out`, `demo`, `overrides` (its --set), `address` and `pack`.
    Raises `InputError` before anything is trained, and `Incomplete` if some trials could not run or all diverged.
    """
    with _Sweep(space, **options) as sweep:
        return sweep.run()


def dry_run(space: PathLike, **options: Any) -> str:
    """Checks all that `run` would with these options, and says what it would train."""
    with _Sweep(space, **options) as sweep:
        return sweep.describe()


class _Sweep(ExitStack):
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
            self._missing(plan, {})  # so that a model that cannot run leaves no folder
        with Store(self._folder) as store:
            scores = self._scores(plan, store.finished())
            missing = self._missing(plan, scores)
            store.write_plan(plan.stored())
            _write_space(plan, self._folder / "sweep.yaml")
            try:
                failures = self._train(plan, store, scores) if missing else []
            finally:
                store.write_plan(stored := plan.stored())
                store.merge(stored)
            return report_completion(Results(self._folder), plan, len(missing), failures)

    def describe(self) -> str:
        plan = self._plan()
        missing = self._missing(plan, self._scores(plan, finished_trials(self._folder)))
        shared = [stage_run for stage_run in plan.stage_runs.values() if not stage_run.is_last]
        lines = [
            f"{plan.space.name}: {len(plan.trials):,} trials and {len(shared):,} pre-trainings"
            + " on simulated data" * plan.split_cache.simulated
            + "; searches will add more" * plan.is_searching,
            f"{len(missing):,} to train into {self._folder}, on {self._device} in {plan.space.compute_dtype}",
        ]
        for task in plan.space.tasks:
            splits = [trial.split for trial in plan.trials.values() if trial.task is task]
            train, test = (_span({split.sizes[part] for split in splits}) for part in (0, 2))
            subjects = len({split.subject for split in splits})
            lines += [
                f"  {task.title}: {len(splits):,} trials, {subjects} subjects, {train} training and {test} test samples"
            ]
        return "\n".join(lines)

    def _plan(self) -> Plan:
        if self._address:
            self.enter_context(session.joined(self._address))
            self._cluster = machines.expected(wait=self._space.device == "auto")
        with _blaming(self._path):
            self._device = choose_device(self._space, self._cluster)
            earlier = _earlier_dtype(self._folder) if self._address else None
            dtype = choose_dtype(self._space, self._device, bool(self._address), earlier)
            return Plan(self._space.model_copy(update={"compute_dtype": dtype}), dtype)

    def _scores(self, plan: Plan, finished: set[str]) -> dict[str, float | None]:
        """Of the finished trials. Searches are replayed as far as these take them."""
        scores = validation_scores(self._folder, finished) if plan.is_searching else dict.fromkeys(finished)
        plan.advance(scores)
        if plan.space.keep_models:
            stages = Stages(self._folder)
            for trial in plan.trials.values():
                if trial.last.id not in stages:
                    scores.pop(trial.id, None)
        return scores

    def _missing(self, plan: Plan, scores: dict[str, float | None]) -> list[Trial]:
        """The trials left to train, each rehearsed."""
        missing = [trial for trial in plan.trials.values() if trial.id not in scores]
        for trial in missing:
            for stage_run in trial.last.chain:
                plan.costs.of(stage_run)
        return missing

    def _train(self, plan: Plan, store: Store, scores: dict[str, float | None]) -> list[tuple[Trial, str]]:
        with ExitStack() as stack:
            display = stack.enter_context(Display())
            stack.enter_context(diverted(self._folder / "ray.log"))
            if not self._address:
                stack.enter_context(session.embedded())
            from cate_sweep.execution.ray_tune.tuner import tune_packs

            room = capacity(self._cluster or machines.live(), self._device)
            packer = Packer(plan, self._device, room, self._pack)
            driver = Driver(plan, store, scores, packer, display)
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


def _span(values: set[int]) -> str:
    return f"{min(values):,}" + f" to {max(values):,}" * (len(values) > 1)

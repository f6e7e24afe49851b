"""`run` and `dry_run`: one sweep, from its search space to its results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cate_sweep.errors import InputError
from cate_sweep.execution.ray_tune.executor import RayExecutor
from cate_sweep.execution.request import ExecutorName, RunRequest, gpu_numbers
from cate_sweep.space import Space, load_space
from cate_sweep.space.loading import Overrides, name_of

if TYPE_CHECKING:
    from cate_sweep.store import Results

PathLike = str | Path


def run(
    space: PathLike | Mapping[str, Any],
    *,
    datasets: Mapping[str, Any] | None = None,
    data: PathLike | None = None,
    out: PathLike | None = None,
    demo: bool = False,
    overrides: Overrides = (),
    executor: ExecutorName = "auto",
    address: str | None = None,
    pack: int | None = None,
    cpus: int | None = None,
    gpus: Sequence[int] | str | None = None,
    tensorboard: bool = False,
) -> "Results":  # noqa: UP037 (unquoted, it would make `inspect.signature` fail)
    """Trains the trials of a search space that its folder does not hold yet, and returns all of its results.

    Args:
        space: The search space: a YAML file, or a dict of the same keys.
        datasets: Data in memory, by the names that the tasks call it. Each is an `mne.Epochs`, a dict of them by
            subject, or a dict of the arrays `x`, `y`, `subject`, `sfreq` and `ch_names`.
        data: The folder of the built-in datasets. By default, the space's `data` key or `CATE_SWEEP_DATA`.
        out: The folder for the results. By default, `results/<name>`.
        demo: Whether to run the space's small `demo` version, on simulated data.
        overrides: Values to use in place of the file's, as `{"params.lr": 1e-3}` or `["params.lr=1e-3"]`.
        executor: "ray" trains through Ray Tune. "local" trains in this process, one plain step at a time, so that
            `print`, `breakpoint()` and profilers work. "auto" uses Ray unless the whole sweep takes only seconds.
        address: A Ray cluster to join, such as "auto". By default, the sweep runs on this machine.
        pack: The number of trials to train together. By default, it follows from the models and the hardware.
        cpus: The number of this machine's cores to use. By default, all.
        gpus: The GPUs to use, by the numbers that `nvidia-smi` shows, such as `[0, 1]`. By default, all.
        tensorboard: Whether to write curves and hyperparameters into `tensorboard/` in the folder of the results.

    Raises:
        InputError: The space, the data or a method has a mistake. Nothing was trained.
        Incomplete: Some trials could not run, or all diverged. Its `results` holds what did finish.

    Example:
        results = cate_sweep.run("space.yaml", overrides={"params.lr": 1e-3})
        results.trials().groupby("task").accuracy.mean()
    """
    request = _request(space, datasets, data, out, demo, overrides, executor, address, pack, cpus, gpus, tensorboard)
    with request.limits(), RayExecutor(request.folder, address) as ray:
        request = _with_demo_data(request)
        if request.is_likely_to_start_ray:
            ray.start()  # its workers then import PyTorch while this process does, and plans
        from cate_sweep.execution.sweep import Sweep

        return Sweep(request, ray).run()


def dry_run(
    space: PathLike | Mapping[str, Any],
    *,
    datasets: Mapping[str, Any] | None = None,
    data: PathLike | None = None,
    out: PathLike | None = None,
    demo: bool = False,
    overrides: Overrides = (),
    executor: ExecutorName = "auto",
    address: str | None = None,
    pack: int | None = None,
    cpus: int | None = None,
    gpus: Sequence[int] | str | None = None,
    tensorboard: bool = False,
) -> str:
    """Makes every check that `run` makes, trains nothing, and returns a description of what would be trained.

    It takes the same arguments as `run`, and raises `InputError` where that would.

    Example:
        print(cate_sweep.dry_run("space.yaml"))
    """
    request = _request(space, datasets, data, out, demo, overrides, executor, address, pack, cpus, gpus, tensorboard)
    with request.limits(), RayExecutor(request.folder, address) as ray:
        from cate_sweep.execution.sweep import Sweep

        return Sweep(_with_demo_data(request), ray).describe()


def _request(
    source: PathLike | Mapping[str, Any],
    datasets: Mapping[str, Any] | None,
    data: PathLike | None,
    out: PathLike | None,
    demo: bool,
    overrides: Overrides,
    executor: str,
    address: str | None,
    pack: int | None,
    cpus: int | None,
    gpus: Sequence[int] | str | None,
    tensorboard: bool,
) -> RunRequest:
    """Loads the search space, and returns it with the run's options. Raises `InputError` for a mistake in either."""
    texts = None if isinstance(overrides, Mapping) and overrides else list(overrides)
    space = _with_data(load_space(source, demo, texts or overrides, datasets), data, demo)
    folder = Path(out) if out else Path("results", space.name)
    if isinstance(source, Mapping) or datasets:
        texts = None
    options = executor, address, pack, cpus, gpu_numbers(gpus), tensorboard
    return RunRequest(name_of(source), space, folder, demo, *options, texts)


def _with_data(space: Space, data: PathLike | None, demo: bool) -> Space:
    """Returns the space with the folder of its built-in datasets.

    A demo's space has no such folder yet, gets "-demo" after its name, and is not compiled.
    """
    if not demo:
        return space.with_data(data)
    if data:
        raise InputError("--demo runs on simulated data, and --data on yours. Give one of them.")
    return space.model_copy(update={"name": space.name.removesuffix("-demo") + "-demo", "compile": False, "data": None})


def _with_demo_data(request: RunRequest) -> RunRequest:
    """Simulates the built-in datasets of a demo, and returns the request with their folder."""
    if not request.demo:
        return request
    from cate_sweep import data as corpora

    space = request.space
    names = [name for name in space.dataset_names if name in corpora.BUILT_IN and name not in space.datasets]
    return replace(request, space=space.model_copy(update={"data": corpora.demo_root(names) if names else None}))

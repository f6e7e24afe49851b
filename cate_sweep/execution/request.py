"""What the caller of `run` or `dry_run` has asked for, checked as far as that is possible without any data."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from cate_sweep.cores import usable_cores
from cate_sweep.errors import InputError, suggest
from cate_sweep.folders import is_sweep
from cate_sweep.space import Space

ExecutorName = Literal["auto", "ray", "local"]


@dataclass(frozen=True)
class RunRequest:
    """A search space with the options of one run. See `cate_sweep.run` for their meaning."""

    name: str  # What messages call the search space: usually its file's path.
    space: Space
    folder: Path
    demo: bool
    executor: str
    address: str | None
    pack: int | None
    cpus: int | None = None
    gpus: Sequence[int] | None = None
    tensorboard: bool = False
    overrides: Sequence[str] | None = None  # as `--set` takes them; None if the space is more than a file and such text

    def __post_init__(self) -> None:
        if any(place.is_file() for place in (self.folder, *self.folder.parents)):
            raise InputError(f"{self.folder} is, or lies under, a file. Name a folder with --out.")
        if self.pack is not None and self.pack < 1:
            raise InputError(f"A pack holds at least 1 trial, not {self.pack}.")
        if self.executor not in (names := get_args(ExecutorName)):
            raise InputError(f"There is no executor '{self.executor}'. {suggest(self.executor, names)}")
        if self.executor == "local" and self.address:
            raise InputError("--executor local trains in this process, and --address on a cluster. Give one of them.")
        self._check_limits()

    def _check_limits(self) -> None:
        if self.address and (self.cpus is not None or self.gpus):
            raise InputError(
                "--cpus and --gpus limit a run on this machine, and --address trains on a cluster. Leave them out, "
                "and limit the cluster where it starts."
            )
        if self.cpus is not None and sys.platform != "linux":
            raise InputError("--cpus works only on Linux. Leave it out, or use --executor local.")
        if self.cpus is not None and (isinstance(self.cpus, bool) or self.cpus not in range(1, usable_cores() + 1)):
            raise InputError(f"--cpus takes a number of cores, from 1 to {usable_cores()} here, not {self.cpus!r}.")
        if self.gpus and self.space.device == "cpu":
            raise InputError(f"{self.name} has device: cpu. Leave out --gpus, or add --set device=cuda.")

    @contextmanager
    def limits(self) -> Iterator[None]:
        """Keeps the block to the cores and GPUs that were asked for."""
        with ExitStack() as stack:  # The imports are late, since they load PyTorch.
            if self.cpus:
                from cate_sweep.execution.cpus import limited_to_cores

                stack.enter_context(limited_to_cores(int(self.cpus)))
            if self.gpus:
                from cate_sweep.execution.gpus import limited_to_gpus

                stack.enter_context(limited_to_gpus(self.gpus))
            yield

    @property
    def arguments(self) -> list[str] | None:
        """The arguments of `cate-sweep run`, but for `--out`, that repeat this run. None if only Python can."""
        if self.overrides is None:
            return None
        options = [
            ("--data", None if self.demo else self.space.data),
            *(("--set", text) for text in self.overrides),
            ("--executor", None if self.executor == "auto" else self.executor),
            ("--address", self.address),
            ("--pack", self.pack),
            ("--cpus", self.cpus),
            ("--gpus", ",".join(map(str, self.gpus or ()))),
        ]
        flags = [flag for flag, is_set in (("--demo", self.demo), ("--tensorboard", self.tensorboard)) if is_set]
        return [self.name, *flags, *(word for option, value in options if value for word in (option, str(value)))]

    @property
    def needs_ray(self) -> bool:
        """Whether Ray trains the sweep however small it is."""
        return self.executor == "ray" or (self.executor == "auto" and (self.demo or bool(self.address)))

    @property
    def is_likely_to_start_ray(self) -> bool:
        """Whether to start Ray before planning: if Ray is required or a built-in dataset is used, in a new folder."""
        has_built_in_data = any(name not in self.space.datasets for name in self.space.dataset_names)
        is_large = self.executor == "auto" and has_built_in_data and self.space.data is not None
        return (self.needs_ray or is_large) and not is_sweep(self.folder)


def gpu_numbers(gpus: Sequence[int] | str | None) -> list[int] | None:
    """Returns the numbers in a list, or in text such as "0,1". Raises `InputError` unless they are distinct GPUs."""
    if gpus is None:
        return None
    if not isinstance(gpus, Sequence):
        raise InputError(f"gpus takes a list of the GPUs' numbers, such as [0, 1], not {gpus!r}.")
    words = [str(word).strip() for word in (gpus.split(",") if isinstance(gpus, str) else gpus)]
    if not words or not all(map(str.isdecimal, words)) or len(set(map(int, words))) < len(words):
        raise InputError(
            f"--gpus takes the numbers that nvidia-smi shows, each once, such as 0,1, not {gpus!r}. "
            "To train without a GPU, use --set device=cpu."
        )
    return list(map(int, words))

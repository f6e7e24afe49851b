"""The contents of `status.json`, which a run rewrites every few seconds."""

import json
import os
import socket
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

FILE = "status.json"


class Curve(BaseModel):
    """One metric of a running pack: the median of its models, by epoch."""

    metric: str
    points: list[float]  # from the first epoch to the latest, thinned to a few


class RunningPack(BaseModel):
    """A pack that a worker is training."""

    name: str  # its method, and its stage if there are several
    models: int
    share: float  # how much of it is done, from 0 to 1
    epochs: int | None = None  # None for estimators
    loss: Curve | None = None
    validation: Curve | None = None


class Process(BaseModel):
    """The process that drives a run, and how it was started."""

    host: str
    pid: int
    pid_namespace: int | None  # A container has other processes than its host, even under the same host name.
    slurm_job: str | None
    directory: str
    arguments: list[str] | None  # those of `cate-sweep run`, but for --out; None if only Python can repeat the run

    @classmethod
    def current(cls, arguments: list[str] | None = None) -> Self:
        """Describes the calling process."""
        namespace = Path("/proc/self/ns/pid")
        return cls(
            host=socket.gethostname(),
            pid=os.getpid(),
            pid_namespace=namespace.stat().st_ino if namespace.exists() else None,
            slurm_job=os.environ.get("SLURM_JOB_ID"),
            directory=str(Path.cwd()),
            arguments=arguments,
        )

    @property
    def is_gone(self) -> bool:
        """Whether the process has certainly ended. That cannot be seen from another machine."""
        here = self.current()
        if (self.host, self.pid_namespace) != (here.host, here.pid_namespace):
            return False
        try:
            os.getpgid(self.pid)
        except ProcessLookupError:
            return True
        return False


class Record(BaseModel):
    """What is known of the latest run into a folder. Times are seconds since 1970, as from `time.time()`."""

    name: str
    simulated: bool
    state: Literal["running", "finished", "stopped", "killed"]
    planned: int
    done: int
    diverged: int  # They count as done, since they have a row.
    failed: int = 0
    is_searching: bool = False  # whether a search may still add trials
    seconds_left: float | None = None
    last_failure: str | None = None  # the error of the trial that failed last
    stopped_by: str | None = None  # the error that ended the run
    packs_running: int = 0
    packs: list[RunningPack] = []  # at most ten of them
    # A folder without `status.json` has none of the following.
    updated: float | None = None
    process: Process | None = None

    # These use Python's JSON, since pydantic's refuses a path or an error whose bytes are no valid UTF-8.

    def to_json(self) -> str:
        """Returns the text of `status.json`."""
        return json.dumps(self.model_dump())

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Reads the text of `status.json`, and raises `ValueError` if it is damaged."""
        return cls.model_validate(json.loads(text))

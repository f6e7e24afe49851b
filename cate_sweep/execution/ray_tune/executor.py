"""The Ray Tune executor. Importing it loads neither Ray nor PyTorch, so Ray can start before a sweep is planned."""

from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cate_sweep.execution import slurm
from cate_sweep.execution.logs import RAY_LOG, diverted
from cate_sweep.execution.ray_tune import ray_private, session, slurm_nodes
from cate_sweep.execution.ray_tune.machines import Machine, expected, live

if TYPE_CHECKING:
    from cate_sweep.execution.driver import Driver


class RayExecutor(ExitStack):
    """Trains each pack as a Ray Tune trial, on the cluster at `address` or else on a private Ray.

    A private Ray runs on this machine or, if `address` is "slurm", on the nodes of this Slurm job.
    Ray starts on first use, and stops at the end of the executor's `with` block.
    """

    def __init__(self, folder: Path, address: str | None) -> None:
        super().__init__()
        self._folder, self._log, self._address = folder, folder / RAY_LOG, address
        self._is_private = not address or address == slurm.ADDRESS
        self._started = False
        self._mailbox: Any = None

    def start(self) -> None:
        """Starts or joins Ray, unless that is done. A private Ray's workers begin to import PyTorch at once."""
        if self._started:
            return
        self._started = True
        if self._address and not self._is_private:
            self.enter_context(session.joined(self._address))
            return
        with diverted(self._log):
            self.enter_context(slurm_nodes.started(self._folder) if self._address else session.embedded(preloads=True))
            self._start_mailbox()

    def expected_machines(self, wait: bool) -> list[Machine]:
        """Returns the cluster's machines, with those that its autoscaler may add."""
        self.start()
        return live() if self._is_private else expected(wait)

    def machines(self) -> list[Machine]:
        self.start()
        return live()

    def execute(self, driver: Driver, slots: int) -> None:
        self.start()
        with diverted(self._log), ray_private.trials_on_idle_workers() if self._is_private else nullcontext():
            from cate_sweep.execution.ray_tune.tuner import tune_packs

            shares_files = self._is_private and len(live()) == 1
            tune_packs(driver, slots, self._mailbox or self._start_mailbox(), shares_files)

    def _start_mailbox(self) -> Any:
        """Starts the mailbox actor, which is killed when the executor exits, and returns its handle."""
        import ray

        from cate_sweep.execution.ray_tune.mailbox import start_mailbox

        self._mailbox = start_mailbox()
        self.callback(ray.kill, self._mailbox)
        return self._mailbox

"""Passes what happens in a run to all that show it: the terminal, `status.json` and TensorBoard."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from cate_sweep.execution.heartbeat import Heartbeat
from cate_sweep.execution.messages import Progress
from cate_sweep.execution.packing import Pack
from cate_sweep.execution.progress import Display, Tally
from cate_sweep.execution.request import RunRequest
from cate_sweep.execution.rows import Result
from cate_sweep.planning.plan import Plan
from cate_sweep.planning.trials import Trial
from cate_sweep.store import Results
from cate_sweep.watching.record import Process, Record

if TYPE_CHECKING:
    from cate_sweep.engine.pack import Arrays
    from cate_sweep.execution.tensorboard.runs import TensorBoard


class Monitor(ExitStack):
    """Shows a run while its `with` block lasts. The folder must be locked, and hold the run's plan."""

    def __init__(self, request: RunRequest, plan: Plan, remaining: Sequence[Trial]) -> None:
        super().__init__()
        self._request, self._plan = request, plan
        self._stored = plan.trials.keys() - {trial.id for trial in remaining}
        states = Results(request.folder).table("trials", ["status"], self._stored)["status"]
        self._n_diverged = states.to_pylist().count("diverged")
        record = Record(
            name=plan.space.name,
            simulated=plan.simulated,
            state="running",
            planned=len(plan.trials),
            done=len(self._stored),
            diverged=self._n_diverged,
            is_searching=plan.is_searching,
            process=Process.current(request.arguments),
        )
        self._heartbeat = Heartbeat(request.folder, record)
        # A bar would draw over a debugger's prompt.
        self._display = Display(bar=bool(remaining) and request.executor != "local")
        self._board: TensorBoard | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._heartbeat)
            if self._request.tensorboard:
                from cate_sweep.execution.tensorboard.runs import TensorBoard

                self._board = TensorBoard(self._request.folder, self._plan)
                self._board.catch_up(self._stored)
            stack.enter_context(self._display)
            self.push(stack.pop_all())
        return self

    def count(self, tally: Tally) -> None:
        """Shows the counts of trials, and the time left."""
        self._display.show(tally)
        counts = {"done": tally.done, "planned": tally.planned, "failed": tally.failed, "diverged": self._n_diverged}
        self._heartbeat.update(**counts, seconds_left=tally.seconds_left, is_searching=self._plan.is_searching)

    def pack_started(self, pack: Pack) -> None:
        """Lists a pack as running."""
        self._heartbeat.running[pack] = Progress(0)
        self._heartbeat.update()

    def pack_progressed(self, pack: Pack, progress: Progress, trials: Mapping[str, Sequence[Trial]]) -> None:
        """Shows a pack's curves so far. `trials` are the unfinished ones, by the id of their last stage run."""
        self._heartbeat.running[pack] = Progress(progress.share, progress.histories)  # without its checkpoints
        if self._board:
            for stage_run, history in zip(pack.stage_runs, progress.histories, strict=False):
                self._board.extend(stage_run, trials.get(stage_run.id, ()), history)

    def pack_stored(self, pack: Pack, histories: Sequence[Arrays], results: Sequence[Result]) -> None:
        """Takes the whole history of each of a pack's stage runs, and the trials that have ended with them."""
        self._n_diverged += sum(not result.ok for result in results)
        if self._board:
            self._board.finish(pack.stage_runs, histories, results)

    def pack_ended(self, pack: Pack, failure: str | None) -> None:
        """Takes a pack off the list. `failure` is the error of any trials that were given up with it."""
        self._heartbeat.running.pop(pack, None)
        if failure:
            self._heartbeat.update(last_failure=failure.strip().rpartition("\n")[2][:300])
        if self._board:
            self._board.release(pack.stage_runs)

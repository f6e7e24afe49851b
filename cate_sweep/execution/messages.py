"""What a worker tells the driver while it trains a pack. The last message is `Completed` or `Failed`."""

from collections.abc import Sequence
from dataclasses import dataclass

from cate_sweep.engine.pack import Arrays
from cate_sweep.execution.job import Finished


@dataclass(frozen=True)
class Progress:
    """The share of the pack's epochs that are done, each member's curves, and now and then its checkpoint."""

    share: float
    histories: Sequence[Arrays] = ()  # Estimators have none.
    checkpoints: list[Arrays] | None = None


@dataclass(frozen=True)
class Notice:
    """A sentence for the user, who sees it once however many packs send it."""

    text: str


@dataclass(frozen=True)
class Printed:
    """What the models have printed on a worker, where nobody would otherwise see it."""

    text: str


@dataclass(frozen=True)
class Completed:
    """The result of each of the pack's stage runs, in order."""

    results: list[Finished]


@dataclass(frozen=True)
class Failed:
    """The traceback of the error that ended the pack."""

    error: str


Message = Progress | Notice | Printed | Completed | Failed

"""Keeps a folder's `status.json` up to date, from a thread, so that a long step does not look like a dead run."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np

from cate_sweep.estimators import is_estimator
from cate_sweep.execution.messages import Progress
from cate_sweep.execution.packing import Pack
from cate_sweep.files import atomic
from cate_sweep.methods import short_name
from cate_sweep.watching.record import FILE, Curve, Record, RunningPack

_NEWS_SECONDS, _QUIET_SECONDS = 2, 10  # the time between two writes when something has changed, and when nothing has
_MOST_PACKS, _MOST_POINTS = 10, 10


class Heartbeat:
    """Writes a run's record while its `with` block lasts, and at the end records how the run ended.

    Attributes:
        running: The latest progress of each pack that a worker has.
    """

    def __init__(self, folder: Path, record: Record) -> None:
        self._path, self._record = (folder / FILE).absolute(), record
        self.running: dict[Pack, Progress] = {}
        self._has_news = False
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="cate-sweep status", daemon=True)

    def __enter__(self) -> Self:
        self._write()
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._ended.set()
        self._thread.join()
        self.running.clear()
        is_whole = not error and self._record.done + self._record.failed >= self._record.planned
        cause = f"{type(error).__name__}: {error}"[:300] if isinstance(error, Exception) else None
        self.update(state="finished" if is_whole else "stopped", stopped_by=cause, seconds_left=None)
        self._write()

    def update(self, **fields: object) -> None:
        """Changes fields of the record, for the next write."""
        self._record, self._has_news = self._record.model_copy(update=fields), True

    def _beat(self) -> None:
        written = time.monotonic()
        while not self._ended.wait(_NEWS_SECONDS):
            if self._has_news or time.monotonic() - written >= _QUIET_SECONDS:
                self._has_news, written = False, time.monotonic()
                self._write()

    def _write(self) -> None:
        running = self.running.copy()  # in the order in which the packs started
        packs = [_describe(*each) for each in list(running.items())[:_MOST_PACKS]]
        record = self._record.model_copy(update={"updated": time.time(), "packs": packs, "packs_running": len(running)})
        with suppress(OSError), atomic(self._path) as draft:  # A run can do without its status.
            draft.write_text(record.to_json(), encoding="utf-8")


def _describe(pack: Pack, progress: Progress) -> RunningPack:
    runs, first = pack.stage_runs, pack.stage_runs[0]
    methods = ", ".join(dict.fromkeys(short_name(each.method_name).rpartition(":")[2] for each in runs))
    if is_estimator(first.stage):
        return RunningPack(name=methods, models=len(runs), share=progress.share)
    return RunningPack(
        name=methods if first.is_last and not first.parent else f"{methods} {first.stage.name}",
        models=len(runs),
        share=progress.share,
        epochs=first.stage.epochs,
        loss=_median("loss", [each["loss"] for each in progress.histories]),
        validation=_median(first.split.select_by, [each.get("validation_score", ()) for each in progress.histories]),
    )


def _median(metric: str, curves: Sequence[np.ndarray | tuple]) -> Curve | None:
    """Returns the median of the models' curves. One that has ended early stays at its last value."""
    curves = [curve for curve in curves if len(curve) and np.isfinite(curve).all()]
    if not curves:
        return None
    length = max(map(len, curves))
    epochs = np.linspace(0, length - 1, min(length, _MOST_POINTS)).round().astype(int)
    points = np.median([np.take(curve, epochs, mode="clip") for curve in curves], axis=0)
    return Curve(metric=metric, points=points.tolist())

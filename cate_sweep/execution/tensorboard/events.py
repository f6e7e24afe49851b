"""One model's file of events.

tensorboardX's `SummaryWriter` holds two threads, a pipe and a file for each run, and a GPU trains a thousand models at
once. So its messages are appended here, to a file that is open only for that moment.
"""

import struct
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tensorboardX.proto import api_pb2, event_pb2, plugin_hparams_pb2
from tensorboardX.record_writer import masked_crc32c

from cate_sweep.engine.pack import Arrays

_FINISHED = "finished"  # An empty file of this name marks a run that has all of its events.


def is_finished(folder: Path) -> bool:
    """Returns whether the run in this folder has all of its events."""
    return (folder / _FINISHED).exists()


class EventFile:
    """The events of one TensorBoard run. They replace those of any earlier attempt in the same folder."""

    def __init__(self, folder: Path, prefix: str = "") -> None:
        """`prefix` starts the name of each metric."""
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in [folder / _FINISHED, *folder.glob("events.out.tfevents.*")]:
            earlier.unlink(missing_ok=True)
        self._path, self._prefix, self._epochs = folder / f"events.out.tfevents.{time.time_ns()}", prefix, 0
        restart = {"status": event_pb2.SessionLog.START}  # makes a running TensorBoard drop the earlier attempt
        self._append([_event(file_version="brain.Event:2"), _event(session_log=restart)])

    def add_hyperparameters(self, group: str, values: Mapping[str, Any]) -> None:
        """Lists the run under HParams, which averages the metrics of all runs in one group."""
        data = plugin_hparams_pb2.HParamsPluginData()
        start = data.session_start_info
        start.group_name, start.start_time_secs = group, time.time()
        for name, value in values.items():
            if isinstance(value, bool):
                start.hparams[name].bool_value = value
            elif isinstance(value, int | float):
                start.hparams[name].number_value = value
            elif value is not None:
                start.hparams[name].string_value = value
        self._append([_hparams_event("session_start_info", data)])

    def add_epochs(self, history: Arrays) -> None:
        """Appends the epochs of a history that the file does not have yet."""
        rows = zip(*(values[self._epochs :].tolist() for values in history.values()), strict=True)
        tags = [self._prefix + name for name in history]
        events = [_scalars(epoch, zip(tags, row, strict=True)) for epoch, row in enumerate(rows, self._epochs + 1)]
        self._append(events)
        self._epochs += len(events)

    def add_outcome(self, is_ok: bool, validation_score: float | None) -> None:
        """Tells HParams that the trial has ended, with the validation score of the epoch that it reports."""
        status = api_pb2.STATUS_SUCCESS if is_ok else api_pb2.STATUS_FAILURE
        data = plugin_hparams_pb2.HParamsPluginData(session_end_info={"status": status, "end_time_secs": time.time()})
        events = [_hparams_event("session_end_info", data)]
        if validation_score is not None:
            events.append(_scalars(self._epochs, [("reported_validation_score", validation_score)]))
        self._append(events)

    def mark_finished(self) -> None:
        """Records that the run has all of its events."""
        self._path.with_name(_FINISHED).touch()

    def _append(self, events: Iterable[bytes]) -> None:
        """Appends events as TFRecords: the length and the content, each followed by its checksum."""
        parts = (part for event in events for part in (struct.pack("<Q", len(event)), event))
        with self._path.open("ab") as file:
            file.write(b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts))


def _event(**fields: Any) -> bytes:
    return event_pb2.Event(wall_time=time.time(), **fields).SerializeToString()


def _scalars(epoch: int, values: Iterable[tuple[str, float]]) -> bytes:
    return _event(step=epoch, summary={"value": [{"tag": tag, "simple_value": value} for tag, value in values]})


def _hparams_event(name: str, data: Any) -> bytes:
    metadata = {"plugin_data": {"plugin_name": "hparams", "content": data.SerializeToString()}}
    return _event(summary={"value": [{"tag": f"_hparams_/{name}", "metadata": metadata}]})

"""`bids: DIR`: a BIDS folder, whose recordings and sidecars MNE-BIDS finds."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from cate_sweep.data.assemble import natural_order
from cate_sweep.data.cache import cached
from cate_sweep.data.custom.recordings import FileDataset
from cate_sweep.data.dataset import ReadRequest
from cate_sweep.data.disk import reading
from cate_sweep.data.formats.files import read_files
from cate_sweep.data.formats.sidecars import Sidecars
from cate_sweep.data.formats.table import open_table
from cate_sweep.data.recording import Recording
from cate_sweep.data.sessions import parse_session
from cate_sweep.errors import InputError, suggest

_SUFFIXES = [".edf", ".bdf", ".vhdr", ".set", ".fif", ".gdf", ".cnt", ".mff"]
_Tasks = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]


class BidsFolder(FileDataset):
    """The EEG of a BIDS dataset. Its `events` are values of `trial_type`."""

    bids: Path
    task: _Tasks | None = None  # It is needed where the folder has several tasks.
    label: str | None = None  # Whole recordings are labelled by "task", or by this column of participants.tsv.

    def read(self, request: ReadRequest) -> Iterator[Recording]:
        if not self.bids.is_dir():
            raise InputError(f"{self.bids}: no such folder. Give the folder that holds sub-01, sub-02 and so on.")
        # A folder's time changes when a file is added to it, renamed or removed.
        folders = [path for pattern in ("sub-*", "sub-*/*", "sub-*/*/eeg") for path in sorted(self.bids.glob(pattern))]
        files = self._of_tasks(cached(_list_files, self.bids, also=filter(Path.is_dir, folders)))
        labels = self._participants_labels()
        wanted = request.choose(parse_session(file["session"]) for file in files)
        files = [file for file in files if parse_session(file["session"]) in wanted]
        for file in files:
            if self.label not in (None, "task") and file["subject"] not in labels:
                raise InputError(f"{self.bids / 'participants.tsv'}: has no row for sub-{file['subject']}. Add one.")
        sidecars = [Sidecars(*(Path(name) if name else None for name in file["sidecars"])) for file in files]
        paths = [(Path(file["path"]), self.file_options, own) for file, own in zip(files, sidecars, strict=True)]
        for file, recording in zip(files, read_files(paths), strict=True):
            label = file["task"] if self.label == "task" else labels.get(file["subject"], "")
            yield replace(recording, subject=file["subject"], session=file["session"], label=label)

    def _of_tasks(self, files: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Returns the files of the chosen BIDS tasks.

        Raises an InputError if there are no files, if a task is unknown, or if there are several and none is chosen.
        """
        tasks = sorted({file["task"] for file in files})
        if not files:
            raise InputError(f"{self.bids}: holds no EEG such as sub-01/eeg/sub-01_task-rest_eeg.edf. Check the path.")
        if self.task is None and len(tasks) > 1 and self.label != "task":
            raise InputError(f"{self.bids}: holds the tasks {', '.join(tasks)}. Choose with 'task'.")
        for task in self.task or ():
            if task not in tasks:
                raise InputError(f"{self.bids}: has no task '{task}'. {suggest(task, tasks)}")
        return [file for file in files if file["task"] in (self.task or tasks)]

    def _participants_labels(self) -> dict[str, str]:
        """Returns each subject's value in the `label` column of participants.tsv, or {} if `label` names no column.

        Raises an InputError if that column is missing, or has empty or lookalike values.
        """
        if self.label in (None, "task"):
            return {}
        path, column = self.bids / "participants.tsv", str(self.label).lower()
        with reading(path):
            table = open_table(path, lambda header: "participant_id" in header, f"'participant_id' and '{column}'")
            if column not in table.header:
                raise InputError(f"{path}: has no column '{self.label}' for 'label'. {suggest(column, table.header)}")
            columns = {name: table.header.index(name) for name in ("participant_id", column)}
            rows = {number: table.cells(number, cells, columns) for number, cells in table.rows}
        table.refuse_lookalikes(column, {row[column]: number for number, row in reversed(rows.items())})
        return {row["participant_id"].removeprefix("sub-"): row[column] for row in rows.values()}


def _list_files(root: Path) -> list[dict[str, Any]]:
    """Returns the path, subject, session, task and sidecars of each recording, in order. Derivatives are skipped."""
    from mne_bids import find_matching_paths

    found = find_matching_paths(root, suffixes="eeg", extensions=_SUFFIXES, datatypes="eeg", ignore_nosub=True)
    files = []
    for path in sorted(found, key=lambda path: natural_order(path.basename)):
        sidecars = [path.find_matching_sidecar(kind, ".tsv", on_error="ignore") for kind in ("events", "channels")]
        names = {
            "path": str(path.fpath),
            "subject": path.subject,
            "session": path.session or 1,
            "task": path.task or "",
        }
        files.append(names | {"sidecars": [str(file) if file else None for file in sidecars]})
    return files

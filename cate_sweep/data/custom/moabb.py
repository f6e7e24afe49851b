"""`moabb: CLASS`: any dataset of MOABB, which downloads it when it is first read."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from pydantic import Field

from cate_sweep.data.array_files import DamagedCache
from cate_sweep.data.cache import restore_entry, stamp, store_entry
from cate_sweep.data.dataset import RawDataset, ReadRequest
from cate_sweep.data.formats.mne_objects import convert
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.data.recording import Event, Recording
from cate_sweep.errors import InputError, suggest
from cate_sweep.hashing import digest


class MoabbDataset(RawDataset):
    """A class in `moabb.datasets`. Its own events and interval are the defaults of `events` and `clip`."""

    moabb: str
    # Only these subjects are downloaded and read. By default, all are.
    subjects: tuple[int, ...] | None = Field(None, min_length=1)
    options: dict[str, Any] = Field({})  # These are passed to the class's constructor.

    def read(self, request: ReadRequest) -> list[Recording]:
        try:
            key = digest(stamp([]), version("moabb"))
        except PackageNotFoundError:
            raise InputError(f"{request.name} needs MOABB. Run: pip install moabb") from None
        # MOABB contacts its data host on every read, so what it gave is kept for as long as its version stays.
        name = digest(self.moabb, self.subjects, self.options, self.units)
        with suppress(DamagedCache):
            return restore_entry(name, key)
        dataset = self._dataset()
        try:
            recordings = [recording.stored() for recording in self._recordings(dataset)]
        except InputError, MemoryError:
            raise
        except Exception as error:  # its downloaders and readers raise many kinds
            cause = " ".join(str(error).split())[:300]
            raise InputError(
                f"MOABB could not get {self.moabb} ({type(error).__name__}: {cause}). It downloads the files on first "
                "use, so check the connection and the free disk space, and run again."
            ) from error
        with suppress(OSError):
            store_entry(name, key, recordings)
        return recordings

    def _dataset(self) -> Any:
        """Returns the MOABB dataset object. Raises an InputError for an unknown class, option or subject."""
        from moabb import datasets
        from moabb.datasets import fake
        from moabb.datasets.base import BaseDataset

        members = vars(fake) | vars(datasets)
        classes = {
            name: each for name, each in members.items() if isinstance(each, type) and BaseDataset in each.__mro__
        }
        if self.moabb not in classes:
            raise InputError(f"MOABB has no dataset '{self.moabb}'. {suggest(self.moabb, classes)}")
        try:
            dataset = classes[self.moabb](**self.options)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.moabb} does not take these 'options': {error}") from None
        if unknown := [subject for subject in self.subjects or () if subject not in dataset.subject_list]:
            raise InputError(f"{self.moabb} has no subject {unknown[0]}. {suggest(unknown[0], dataset.subject_list)}")
        return dataset

    def _recordings(self, dataset: Any) -> Iterator[Recording]:
        """Yields a recording for each run that has trials, with its events at the cues. MOABB may download files."""
        start, end = dataset.interval
        for subject in self.subjects or dataset.subject_list:
            for session, runs in dataset.get_data([subject])[subject].items():
                for run, raw in runs.items():
                    name = f"{self.moabb}, subject {subject}, session {session}, run {run}"
                    recording = convert(raw, name, FileOptions(self.units))
                    # MOABB annotates each trial from the start of its interval, not from its cue.
                    shift = int(start * recording.sfreq) / recording.sfreq
                    annotated = [each for each in recording.events if each.name in dataset.event_id and each.duration]
                    if annotated:  # some runs only calibrate the amplifier
                        yield replace(
                            recording,
                            subject=str(subject),
                            session=session,
                            events=tuple(Event(each.onset - shift, each.name) for each in annotated),
                            default_events=tuple(dataset.event_id),
                            default_clip=(shift, shift + end - start),
                            simulated=type(dataset).__module__.endswith(".fake"),
                        )

"""The base class of every dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from cate_sweep.data.corpus import Corpus
from cate_sweep.data.recording import Recording
from cate_sweep.data.sessions import Session
from cate_sweep.data.units import Unit
from cate_sweep.errors import InputError
from cate_sweep.schema import Schema


@dataclass
class ReadRequest:
    """What a sweep asks of a dataset."""

    name: str  # The search space calls the dataset by this name.
    root: Path | None = None  # the folder that --data names
    sessions: Sequence[Session] | None = None  # None asks for all
    present: list[Session] = field(default_factory=list)  # all of the dataset's sessions, once they are known

    @property
    def folder(self) -> Path:
        """The folder that holds the downloads. Asking for it is an error where the user has named none."""
        if self.root is None:
            raise InputError(
                f"No data for {self.name}. Give the folder that holds the download with --data DIR, "
                "or try simulated data with --demo."
            )
        return Path(self.root)

    def choose(self, present: Iterable[Session]) -> set[Session]:
        """Returns which of the dataset's sessions are wanted, so that a reader can skip the files of the others.

        It also stores them all in `present`. Raises an InputError if a wanted session is not among them.
        """
        self.present = list(dict.fromkeys(present))
        if all(isinstance(session, int) for session in self.present):
            self.present.sort()
        for session in self.sessions or ():
            if session not in self.present:
                listed = ", ".join(map(str, self.present))
                raise InputError(
                    f"{self.name} has no session {session}. Sessions present: {listed}. "
                    "List only those, under 'sessions' or wherever the task names its sessions."
                )
        return set(self.sessions or self.present)


class Dataset(Schema):
    """A source of EEG. A subclass defines `read`, and declares its options as typed fields.

    Example:
        class Headband(Dataset):
            folder: Path

            def read(self, request):
                for file in sorted(self.folder.glob("*.npy")):
                    subject, label = file.stem.split("_")
                    yield Recording.from_array(np.load(file), 256, ["AF7", "AF8"], subject=subject, label=label)
    """

    # The standard training and test sessions, where the dataset has such a split.
    sessions_split: ClassVar[tuple[tuple[int, ...], tuple[int, ...]] | None] = None
    # If set, clips that start at events are cut into windows of this many seconds.
    default_window: ClassVar[float | None] = None
    is_rated: ClassVar[bool] = False  # its classes come from each subject's ratings, so a subject may lack one
    is_large: ClassVar[bool] = False  # it takes gigabytes, so it is simulated in full only when it is named
    not_searched: ClassVar[tuple[str, ...]] = ()  # A search may not vary these, which change the clips or labels.
    # If set, `baseline` is refused with this advice, since there are no events.
    instead_of_baseline: ClassVar[str] = ""

    def read(self, request: ReadRequest) -> Iterable[Recording] | Iterable[Corpus]:
        """Yields the recordings, those of one session in the order in which they were made.

        A dataset that holds only features yields a `Corpus` for each session of each subject instead.
        """
        raise NotImplementedError(f"{type(self).__name__} must define read(request)")

    @classmethod
    def simulate(cls, folder: Path, small: bool, seed: int) -> None:
        """Writes simulated files in the layout of the download. Only built-in datasets need this."""
        raise InputError(f"{cls.__name__} has no simulator. Give its real files with --data DIR.")

    def anchored(self, folder: Path) -> Self:
        """Returns a copy in which every relative path starts from `folder`."""
        paths = {name: folder / value.expanduser() for name, value in self if isinstance(value, Path)}
        return self.model_copy(update=paths)


def _as_class_map(events: Any) -> Any:
    """Returns `events` as a map from each class to its events. In a plain list, each event is a class of its own.

    None stays None, and any other type raises a ValueError.
    """
    if isinstance(events, list | tuple):
        return {str(event): [event] for event in events}
    if isinstance(events, dict):
        return {name: each if isinstance(each, list | tuple) else [each] for name, each in events.items()}
    if events is not None:
        raise ValueError("should be a list such as [left, right], or a map such as {rest: 1, move: [T1, T2]}")
    return None


_EventNames = Annotated[tuple[str, ...], Field(min_length=1)]
ClassMap = Annotated[Annotated[dict[str, _EventNames], Field(min_length=1)] | None, BeforeValidator(_as_class_map)]


class RawDataset(Dataset):
    """A user's dataset of raw EEG, with the keys that say how to cut it."""

    # Where the user lists each file, one that has none of the events is a mistake. Otherwise it is left out.
    lists_each_file: ClassVar[bool] = False

    events: ClassMap = None  # for each class, the events that start its clips
    clip: tuple[float, float] | None = None  # seconds from the event
    window: float | None = Field(None, gt=0, le=600)  # seconds; by default 1, or the whole clip where there are events
    units: Unit | None = None  # The files' numbers are in this unit, whatever their headers say.

    @model_validator(mode="after")
    def _check_clips(self) -> Self:
        """Raises a ValueError if `clip` is reversed or shorter than `window`, or if two classes share an event."""
        if self.clip and self.clip[0] >= self.clip[1]:
            raise ValueError("'clip' is [start, end] in seconds from the event, and must end after it starts")
        if self.clip and self.window and self.window > self.clip[1] - self.clip[0] + 1e-9:
            raise ValueError("'window' must not be longer than 'clip'")
        names = [name for names in (self.events or {}).values() for name in set(names)]
        if repeated := sorted(name for name in names if names.count(name) > 1):
            raise ValueError(f"'events' gives the event '{repeated[0]}' to two classes. Keep it in one")
        return self

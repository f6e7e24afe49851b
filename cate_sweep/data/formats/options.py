"""What a user can say about how to read a recording."""

from typing import NamedTuple


class FileOptions(NamedTuple):
    """The keys of a dataset that change how each of its files is read."""

    units: str | None = None  # The file's numbers are in this unit, whatever its header says.
    stim_channel: str | None = None  # the channel that holds the triggers
    eeg_channels: tuple[str, ...] | None = None  # the scalp channels, where their names do not tell
    sfreq: float | None = None  # This is the rate of a text export, which has no header to state it.

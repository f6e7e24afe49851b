"""Reads Kalunga2016, the SSVEP recordings of Kalunga, Chevallier et al. (CC0), from a clone of their repository."""

from collections.abc import Iterator
from pathlib import Path

import mne

from cate_sweep import Dataset, InputError, Recording, from_mne

REPOSITORY = "https://github.com/sylvchev/dataset-ssvep-exoskeleton"
EVENTS = {1: "rest", 2: "13Hz", 3: "21Hz", 4: "17Hz"}
# The authors leave out these runs for faults in their protocol, and so does MOABB.
EXCLUDED = (
    "2013.04.06-16.22.32",
    "2014.02.26-15.10.48",
    "2014.02.26-15.50.09",
    "2014.02.24-17.56.37",
    "2014.02.24-18.02.40",
)


class Kalunga(Dataset):
    """Each subject's runs, as one session. With `excluded`, only the five excluded runs, without their labels."""

    folder: Path
    excluded: bool = False

    def read(self, request: object) -> Iterator[Recording]:
        for path in runs_in(self.folder, self.excluded):
            raw = read_run(path).set_annotations(None) if self.excluded else read_run(path)
            subject = str(int(path.parent.name.removeprefix("subject")))
            yield from_mne(raw, subject=subject, label="unknown" if self.excluded else "", name=str(path))


def runs_in(folder: Path, excluded: bool = False) -> list[Path]:
    """Returns the files of the sound runs, or of the excluded ones."""
    paths = sorted(folder.glob("subject*/*_raw.fif"))
    if not paths:
        raise InputError(f"{folder} has no recordings. Get them with: git clone {REPOSITORY} {folder}")
    return [path for path in paths if any(time in path.name for time in EXCLUDED) == excluded]


def read_run(path: Path) -> mne.io.Raw:
    """Returns one run, with its events as annotations."""
    raw = mne.io.read_raw_fif(path, preload=True, verbose="error")
    events = mne.read_events(path.with_name(path.name.replace("_raw.fif", "-eve.fif")), verbose="error")
    return raw.set_annotations(mne.annotations_from_events(events, raw.info["sfreq"], EVENTS, raw.first_samp))

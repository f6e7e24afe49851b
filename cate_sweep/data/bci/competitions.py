"""What is the same in every copy of the two datasets."""

from dataclasses import dataclass

RATE = 250
CLIP_SECONDS = 4  # A clip lasts this long from the cue.
CLASSES = ("left", "right", "feet", "tongue")  # These have the codes 1 to 4.
TRIAL_START, FIRST_CUE, HIDDEN_CUE, FLAGGED_TRIAL, NEW_RUN = 768, 769, 783, 1023, 32766  # GDF event codes
EOG_CHANNELS = 3  # They follow the EEG channels, and the files type them as EEG.


@dataclass(frozen=True)
class Competition:
    """The channels, classes, timing and sessions of one of the two datasets."""

    name: str
    letter: str  # Its file names start with this letter.
    channels: tuple[str, ...]
    classes: int
    cue_seconds: int  # The cue comes this long after the start of a trial.
    sessions: dict[str, tuple[int, ...]]  # T for training, E for evaluation

    def gdf_stem(self, subject: int, session: int) -> str:
        """Returns the name of a session's GDF file without its suffix, such as A01T or B0104E."""
        role = "T" if session in self.sessions["T"] else "E"
        return f"{self.letter}{subject:02}{f'{session:02}' if len(self.sessions[role]) > 1 else ''}{role}"


BCI_2A = Competition(
    name="bci-iv-2a",
    letter="A",
    channels=tuple("FZ FC3 FC1 FCZ FC2 FC4 C5 C3 C1 CZ C2 C4 C6 CP3 CP1 CPZ CP2 CP4 P1 PZ P2 POZ".split()),  # noqa: SIM905
    classes=4,
    cue_seconds=2,
    sessions={"T": (1,), "E": (2,)},
)
BCI_2B = Competition(
    name="bci-iv-2b",
    letter="B",
    channels=("C3", "CZ", "C4"),
    classes=2,
    cue_seconds=3,
    sessions={"T": (1, 2, 3), "E": (4, 5)},
)
COMPETITIONS = {competition.name: competition for competition in (BCI_2A, BCI_2B)}

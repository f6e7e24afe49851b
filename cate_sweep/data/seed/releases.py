"""What is the same in every copy of the SEED corpora. Each table has one row a session."""

from dataclasses import dataclass

CHANNELS = tuple(
    """FP1 FPZ FP2 AF3 AF4 F7 F5 F3 F1 FZ F2 F4 F6 F8 FT7 FC5 FC3 FC1 FCZ FC2 FC4 FC6 FT8
    T7 C5 C3 C1 CZ C2 C4 C6 T8 TP7 CP5 CP3 CP1 CPZ CP2 CP4 CP6 TP8
    P7 P5 P3 P1 PZ P2 P4 P6 P8 PO7 PO5 PO3 POZ PO4 PO6 PO8 CB1 O1 OZ O2 CB2""".split()  # noqa: SIM905
)
RAW_RATE = 200  # SEED's preprocessed EEG has this rate, in Hz.
EYE_WIDTH = 33  # the number of eye-movement features, whose files have the same names as those of EEG

Table = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Release:
    """The layout, labels and clip lengths of one SEED corpus."""

    name: str
    folder: str  # The download keeps the features in this folder.
    subjects: int
    window_seconds: float
    classes: dict[int, str]  # the same code means another emotion in each corpus
    codes: Table  # by clip
    windows: Table  # by clip
    dates: Table = ()  # by subject

    @property
    def clips(self) -> int:
        return len(self.codes[0])

    def labels(self, session: int) -> list[str]:
        """Returns the class of each clip of a session."""
        return [self.classes[code] for code in self.codes[session - 1]]

    def session_on(self, subject: int, date: int) -> int | None:
        """Returns the session that a subject had on a date, if it is one of the known dates."""
        return next((n for n, dates in enumerate(self.dates, 1) if (subject, date) in enumerate(dates, 1)), None)


def _table(*rows: str) -> Table:
    """Parses rows of integers that are separated by spaces."""
    return tuple(tuple(map(int, row.split())) for row in rows)


SEED = Release(
    name="seed",
    folder="SEED/SEED_EEG/ExtractedFeatures_1s",
    subjects=15,
    window_seconds=1.0,
    classes={-1: "negative", 0: "neutral", 1: "positive"},
    codes=_table("1 0 -1 -1 0 1 -1 0 1 1 0 -1 0 1 -1") * 3,
    windows=_table("235 233 206 238 185 195 237 216 265 237 235 233 235 238 206") * 3,
    dates=_table(
        "20131027 20140404 20140603 20140621 20140411 20130712 20131027 20140511 "
        "20140620 20131130 20140618 20131127 20140527 20140601 20130709",
        "20131030 20140413 20140611 20140702 20140418 20131016 20131030 20140514 "
        "20140627 20131204 20140625 20131201 20140603 20140615 20131016",
        "20131107 20140419 20140629 20140705 20140506 20131113 20131106 20140521 "
        "20140704 20131211 20140630 20131207 20140610 20140627 20131105",
    ),
)
SEED_IV = Release(
    name="seed-iv",
    folder="SEED_IV/eeg_feature_smooth",
    subjects=15,
    window_seconds=4.0,
    classes={0: "neutral", 1: "negative", 2: "fear", 3: "positive"},
    codes=_table(
        "1 2 3 0 2 0 0 1 0 1 2 1 1 1 2 3 2 2 3 3 0 3 0 3",
        "2 1 3 0 0 2 0 2 3 3 2 3 2 0 1 1 2 1 0 3 0 1 3 1",
        "1 2 2 1 3 3 3 1 1 2 1 0 2 3 3 0 2 3 0 0 2 0 1 0",
    ),
    windows=_table(
        "42 23 49 32 22 40 38 52 36 42 12 27 54 42 64 35 17 44 35 12 28 28 43 34",
        "55 25 34 36 53 27 34 46 34 20 60 12 36 27 44 15 46 49 45 10 37 44 24 19",
        "42 32 23 45 48 26 64 23 26 16 51 41 39 19 28 44 14 17 45 22 39 38 41 39",
    ),
    dates=_table(
        "20160518 20150915 20150919 20151111 20160406 20150507 20150715 20151103 "
        "20151028 20151014 20150916 20150725 20151115 20151205 20150508",
        "20161125 20150920 20151018 20151118 20160413 20150511 20150717 20151110 "
        "20151119 20151021 20150921 20150804 20151125 20151208 20150514",
        "20161126 20151012 20151101 20151123 20160420 20150512 20150721 20151117 "
        "20151209 20151023 20151011 20150807 20161130 20151215 20150527",
    ),
)
SEED_V = Release(
    name="seed-v",
    folder="SEED-V/EEG_DE_features",
    subjects=16,
    window_seconds=4.0,
    classes={0: "disgust", 1: "fear", 2: "negative", 3: "neutral", 4: "positive"},
    codes=_table(
        "4 1 3 2 0 4 1 3 2 0 4 1 3 2 0",
        "2 1 3 0 4 4 0 3 2 1 3 4 1 2 0",
        "2 1 3 0 4 4 0 3 2 1 3 4 1 2 0",
    ),
    windows=_table(
        "18 24 59 46 36 64 74 17 66 35 43 43 58 60 38",
        "59 47 16 31 32 14 60 57 30 24 46 29 23 54 19",
        "72 16 41 22 13 59 21 18 57 71 55 29 51 32 44",
    ),
)
SEED_VII = Release(
    name="seed-vii",
    folder="SEED-VII/EEG_features",
    subjects=20,
    window_seconds=4.0,
    classes={0: "positive", 1: "neutral", 2: "disgust", 3: "negative", 4: "anger", 5: "fear", 6: "surprise"},
    # A session shows five emotions and then the same in reverse, and does both twice.
    codes=tuple((five + five[::-1]) * 2 for five in _table("0 1 2 3 4", "4 3 5 1 6", "0 6 2 5 4", "2 3 5 6 0")),
    # Only the clips' range and their total are published. These lengths fit both, and serve only the simulator.
    windows=_table("44 31 58 37 49 33 52 41 60 35 46 30 55 39 43 48 34 57 36 44") * 4,
)
RELEASES = {release.name: release for release in (SEED, SEED_IV, SEED_V)}

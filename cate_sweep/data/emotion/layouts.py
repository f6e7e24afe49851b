"""What is the same in every copy of DEAP, DREAMER and FACED. Channels are in the order of the files."""

DEAP_CHANNELS = tuple(
    """FP1 AF3 F3 F7 FC5 FC1 C3 T7 CP5 CP1 P3 P7 PO3 O1 OZ PZ
    FP2 AF4 FZ F4 F8 FC6 FC2 CZ C4 T8 CP6 CP2 P4 P8 PO4 O2""".split()  # noqa: SIM905
)
DEAP_SENSORS = ("hEOG", "vEOG", "zEMG", "tEMG", "GSR", "Respiration", "Plethysmograph", "Temperature")  # after the EEG
DEAP_RATINGS = ("valence", "arousal", "dominance", "liking")
DEAP_BASELINE_SECONDS, DEAP_CLIP_SECONDS = 3, 60

DREAMER_CHANNELS = ("AF3", "F7", "F3", "FC5", "T7", "P7", "O1", "O2", "P8", "T8", "FC6", "F4", "F8", "AF4")
DREAMER_RATINGS = {"valence": "ScoreValence", "arousal": "ScoreArousal", "dominance": "ScoreDominance"}

FACED_CHANNELS = tuple(
    """FP1 FP2 FZ F3 F4 F7 F8 FC1 FC2 FC5 FC6 CZ C3 C4 T7 T8
    CP1 CP2 CP5 CP6 PZ P3 P4 P7 P8 PO3 PO4 OZ O1 O2""".split()  # noqa: SIM905
)
FACED_EARS = ("A2", "A1")  # after the scalp channels
FACED_RATE, FACED_CLIP_SECONDS = 250, 30
FACED_VALENCE = {
    **dict.fromkeys(["anger", "disgust", "fear", "sadness"], "negative"),
    "neutral": "neutral",
    **dict.fromkeys(["amusement", "inspiration", "joy", "tenderness"], "positive"),
}
FACED_EMOTIONS = tuple(emotion for emotion in FACED_VALENCE for _ in range(4 if emotion == "neutral" else 3))  # by clip

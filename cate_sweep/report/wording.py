"""How numbers, names and facts are worded, so that every format and figure words them alike."""

import re
from collections.abc import Iterable
from math import isnan

MISSING = "n/a"
INCOMPLETE = "†"
CUT = "‡"
SIGNIFICANT = "*"
MARKS = INCOMPLETE + CUT + SIGNIFICANT
SIMULATED = "SIMULATED DATA"
CUT_WARNING = f"{CUT} Split inside a recording, so even noise can score highly."
WARNINGS = {
    INCOMPLETE: f"{INCOMPLETE} Some planned trials are left out, or diverged and count as the lowest score.",
    CUT: CUT_WARNING,
}

TARGET_ACCESS = {
    "none": "none of the tested subject's data",
    "unlabelled-train": "the tested subject's training data without its labels, and none of the test data",
    "unlabelled-test": "the test data too, without its labels",
    "labelled-train": "the tested subject's training data, and none of the test data",
    "labelled-train+unlabelled-test": "the tested subject's training data, and the test data without its labels",
}
EPOCH_SELECTION = {
    "last": "the last epoch",
    "validation": "the epoch with the best validation score",
    "last+calibration": "the last epoch of calibration",
    "validation+calibration": "the last epoch of calibration, which began from the best epoch on validation data",
}

METRIC_NOTES = {
    "auprc": "Macro AUPRC averages over all classes, so a common class lifts it. For a rare class, as in a P300,"
    " use the metric average_precision.",
    "average_precision": "Average precision is that of the rarer of two classes. Chance is that class's share.",
}

_METRICS = {"auroc": "AUROC", "auprc": "macro AUPRC", "f1": "F1"}
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def metric_name(metric: str, capital: bool = True) -> str:
    """Returns a metric's name in words. It starts with a capital, unless it is to stand inside a sentence."""
    name = _METRICS.get(metric, metric.replace("_", " "))
    return name[0].upper() + name[1:] if capital else name


def percent(score: float, sign: str = "", decimals: int = 2) -> str:
    """Returns a score times 100, or "n/a" for NaN. With `sign` as "+", it always has a sign."""
    return MISSING if isnan(score) else f"{100 * score:{sign}z.{decimals}f}"


def mean_sd(mean: float, sd: float, decimals: int = 2) -> str:
    """Returns a text such as "71.20 ± 3.50", in percent. It is the mean alone if `sd` is NaN."""
    text = percent(mean, decimals=decimals)
    return text if isnan(sd) else f"{text} ± {percent(sd, decimals=decimals)}"


def interval(low: float, high: float) -> str:
    """Returns a text such as "[68.10, 74.30]", in percent, or "n/a" for NaN."""
    return MISSING if isnan(low) else f"[{percent(low)}, {percent(high)}]"


def p_value(p: float) -> str:
    """Returns p with three decimals, "<0.001" if it is smaller, or "n/a" for NaN."""
    return MISSING if isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def alternatives(items: Iterable[str]) -> str:
    """Returns a phrase such as "1, 2 or 4". Items with commas of their own are all joined by "or"."""
    *others, last = names = list(items)
    comma = " or " if any(", " in name for name in names) else ", "
    return " or ".join(filter(None, [comma.join(others), last]))


def listed(items: Iterable[object], most: int | None = 8) -> str:
    """Returns a phrase such as "a, b and c", of up to `most` items. Items with commas are separated by semicolons."""
    names = [str(item) for item in items]
    if most and len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    comma = "; " if any(", " in name for name in names) else ", "
    last = "; and " if comma == "; " else " and "
    return last.join(filter(None, [comma.join(names[:-1]), *names[-1:]]))


def printable(text: str) -> str:
    """Replaces with spaces the control characters that would steer a terminal, end a row or break an SVG file."""
    return CONTROL.sub(" ", text)

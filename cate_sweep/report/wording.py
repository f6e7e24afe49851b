"""How numbers, names and facts are put, wherever they are shown."""

import re
from collections.abc import Iterable
from math import isnan

MISSING = "n/a"
INCOMPLETE = "†"
SIMULATED = "SIMULATED DATA"

TARGET_ACCESS = {
    "none": "no data of the test subject or session",
    "unlabelled-test": "the test data, without labels",
    "labelled-train": "the labelled training part only",
    "labelled-train+unlabelled-test": "the labelled training part, and the test data without labels",
}
EPOCH_SELECTION = {"last": "the last epoch", "validation": "the epoch with the best validation score"}

_METRICS = {"balanced_accuracy": "Balanced accuracy", "auroc": "AUROC", "auprc": "AUPRC"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.capitalize())


def percent(score: float, sign: str = "") -> str:
    return MISSING if isnan(score) else f"{100 * score:{sign}z.2f}"


def mean_sd(mean: float, sd: float = float("nan")) -> str:
    return percent(mean) if isnan(sd) else f"{percent(mean)} ± {percent(sd)}"


def interval(low: float, high: float) -> str:
    return MISSING if isnan(low) else f"[{percent(low)}, {percent(high)}]"


def p_value(p: float) -> str:
    return MISSING if isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listed(items: Iterable[object], most: int | None = 8) -> str:
    """'a, b and c'. Labels that hold commas are parted by semicolons."""
    names = [str(item) for item in items]
    if most and len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    comma = "; " if any(", " in name for name in names) else ", "
    last = "; and " if comma == "; " else " and "
    return last.join(filter(None, [comma.join(names[:-1]), *names[-1:]]))


def printable(text: str) -> str:
    """Without the control characters that would steer a terminal, end a row or break an SVG file."""
    return _CONTROL.sub(" ", text)

"""Statistics over subjects. Every table of scores has a column per subject, and NaN where a score is missing."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import stdtrit  # scipy.stats alone would double the time that `summarize` takes
from threadpoolctl import threadpool_limits

ALPHA = 0.05
EXACT_UP_TO = 16  # The test is exact up to this many subjects. Beyond that, sign patterns are sampled.
N_PATTERNS = 2 ** (EXACT_UP_TO - 1)
TIE = 1e-12  # Scores this close are tied. They are ratios of small counts, so rounding must not break their ties.
_BLOCK = 32  # Running this many tests at a time keeps their sums in the processor's cache.


def describe(scores: pd.DataFrame, lowest: float = -np.inf, highest: float = np.inf) -> pd.DataFrame:
    """Returns each row's count, mean, standard deviation and 95% t interval.

    The interval is cut off at the lowest and highest possible score. The true mean lies between them, so the interval
    covers it exactly as often as before.
    """
    n, mean, sd = scores.count(axis=1), scores.mean(axis=1), scores.std(axis=1)
    half = stdtrit(n - 1, 0.975) * sd / np.sqrt(n)
    interval = {"ci_low": (mean - half).clip(lowest, highest), "ci_high": (mean + half).clip(lowest, highest)}
    return pd.DataFrame({"n": n, "mean": mean, "sd": sd, **interval})


@threadpool_limits.wrap(1)  # threads stall each other when a running sweep has the cores
def sign_flip_p(differences: np.ndarray) -> np.ndarray:
    """Returns the p of each row's two-sided paired permutation test of the mean, or NaN with under two pairs."""
    present = ~np.isnan(differences)
    counts = present.sum(axis=1)
    p = np.full(len(differences), np.nan)
    for n in np.unique(counts[counts > 1]):
        signs, rows = _signs(int(n)), np.flatnonzero(counts == n)
        for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
            sums = differences[block][present[block]].reshape(-1, n) @ signs
            np.abs(sums, out=sums)
            p[block] = [np.count_nonzero(row >= row[0] - TIE) / len(row) for row in sums]
    return p


def smallest_p(n: int) -> float:
    """Returns the smallest p that `sign_flip_p` can give for n pairs."""
    return max(2.0 ** (1 - n), 1 / N_PATTERNS)


@cache
def _signs(n: int) -> np.ndarray:
    """Returns patterns of n signs as columns, the observed one first. A pattern and its mirror image count as one.

    Beyond `EXACT_UP_TO` signs, they are a fixed random sample of all patterns.
    """
    if n <= EXACT_UP_TO:
        flips = np.arange(2 ** (n - 1)) >> np.arange(n)[:, None] & 1
    else:
        flips = np.random.default_rng(0).integers(2, size=(n, N_PATTERNS))
        flips[:, 0] = 0
    return 1.0 - 2 * flips


def holm(p: np.ndarray) -> np.ndarray:
    """Applies Holm's correction to p-values. A NaN stays NaN, and does not count as a test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def picked_on_others(scores: np.ndarray) -> float:
    """Returns the mean score when each subject gets the row that is best on the others. Tied rows are averaged."""
    others = scores.sum(axis=1, keepdims=True) - scores
    picked = others >= others.max(axis=0) - TIE
    return float(np.average(scores, axis=0, weights=picked).mean())

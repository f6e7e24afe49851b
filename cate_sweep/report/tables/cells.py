"""The text of a table's cells. A `cell` is a row of `Comparison.cells`."""

from collections.abc import Iterable
from typing import Any

from cate_sweep.report import wording
from cate_sweep.report.comparison import Comparison
from cate_sweep.report.statistics import ALPHA

_SIGNIFICANT = (
    f"{wording.SIGNIFICANT} marks a significant difference from the base config"
    f" (p < {ALPHA}, paired permutation test with Holm's correction)."
)


def score(cell: Any, decimals: int = 2) -> str:
    """Returns a cell's mean ± sd in percent, followed by its warning marks."""
    return wording.mean_sd(cell.mean, cell.sd, decimals) + marks(cell)


def marks(cell: Any) -> str:
    """Returns the marks that follow a score which lacks trials, or which comes from a cut recording."""
    incomplete = wording.INCOMPLETE if cell.n_scored < cell.n_planned else ""
    return incomplete + (wording.CUT if cell.cut_in_recording else "")


def star(cell: Any) -> str:
    """Returns the mark of a score that differs significantly from the base config's, and otherwise ""."""
    return wording.SIGNIFICANT if cell.p_holm < ALPHA else ""


def star_key(comparisons: Iterable[Comparison]) -> list[str]:
    """Returns the sentence that explains the star, unless nothing was tested."""
    return [_SIGNIFICANT] if any(each.cells["p_holm"].count() for each in comparisons) else []

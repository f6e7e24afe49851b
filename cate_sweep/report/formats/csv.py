"""CSV, for other programs."""

import pandas as pd

from cate_sweep.report.wording import CONTROL


def render(frame: pd.DataFrame) -> str:
    """Returns a summary's frame as CSV text. Names that a spreadsheet would take for formulas get an apostrophe."""
    names = {column: _as_text(frame[column]) for column in frame.select_dtypes(exclude=["number", "bool"])}
    return frame.assign(**names).to_csv(index=False, lineterminator="\n")


def _as_text(names: pd.Series) -> pd.Series:
    """Returns names without control characters. A spreadsheet would run =1+1, unless an apostrophe comes first."""
    names = names.astype("string").str.replace(CONTROL.pattern, " ", regex=True)
    return names.str.replace(r"^(\s*[=+\-@])", r"'\1", regex=True)

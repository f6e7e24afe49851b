"""CSV, for other programs."""

import pandas as pd

from cate_sweep.report.wording import CONTROL


def render(frame: pd.DataFrame) -> str:
    """Returns a summary's frame as CSV text. Names that a spreadsheet would take for formulas get an apostrophe."""
    # A spreadsheet would run a name such as =1+1, unless an apostrophe comes first.
    names = {
        column: frame[column]
        .astype("string")
        .str.replace(CONTROL, " ", regex=True)
        .str.replace(r"^(\s*[=+\-@])", r"'\1", regex=True)
        for column in frame.select_dtypes(exclude=["number", "bool"])
    }
    return frame.assign(**names).to_csv(index=False, lineterminator="\n")

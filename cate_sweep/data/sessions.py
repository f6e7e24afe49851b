"""Sessions, which are whole numbers or names such as `pre`."""

import re

Session = int | str


def parse_session(value: object) -> Session:
    """Returns the session that a table's cell, a BIDS name or a search space means: 1, "01" and "ses-01" are all 1."""
    text = re.sub(r"^ses-(?=.)", "", str(value).strip(), flags=re.IGNORECASE)
    number = whole_number(text)
    return text if number is None else number


def whole_number(text: str) -> int | None:
    """Returns the number in a text such as "7", "007" or a spreadsheet's "7,0", or None if it is no whole number."""
    match = re.fullmatch(r"([0-9]{1,15})([.,]0*)?", text)
    return int(match[1]) if match else None

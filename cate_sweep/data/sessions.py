"""Sessions, which are whole numbers or names such as `pre`."""

import re

Session = int | str


def parse_session(value: object) -> Session:
    """The session that a table's cell, a BIDS name or a search space means: 1, "01" and "ses-01" are all 1."""
    text = re.sub(r"^ses-(?=.)", "", str(value).strip(), flags=re.IGNORECASE)
    number = re.fullmatch(r"([0-9]{1,15})([.,]0*)?", text)
    return int(number[1]) if number else text

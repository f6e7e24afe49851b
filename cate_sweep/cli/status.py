"""The command that shows how far a sweep is."""

import sys

import cate_sweep
from cate_sweep.cli.results import Folder


def status(folder: Folder = None) -> None:
    """Show a sweep's progress, failures and latest curves, while it runs or afterwards."""
    from cate_sweep.watching.text import BARS

    text = str(cate_sweep.status(folder))
    if not sys.stdout.encoding.lower().startswith("utf"):
        text = text.translate(str.maketrans(BARS, "_.-:=+*#"))
    print(text)

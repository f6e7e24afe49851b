"""The log files in a sweep's folder."""

import io
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

RAY_LOG = "ray.log"  # what Ray prints, and each pack that failed
MODELS_LOG = "models.log"  # what the models print on Ray's workers


class LogFile(io.TextIOBase):
    """A text stream that appends to a file and ignores write errors. It stays usable, since libraries keep streams."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()

    def write(self, text: str) -> int:
        with suppress(OSError), self._path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)
        return len(text)


@contextmanager
def diverted(path: Path) -> Iterator[None]:
    """Sends what libraries print to a file. The package's own warnings still reach the user."""
    with ExitStack() as stack:
        if not (log := logging.getLogger("cate_sweep")).hasHandlers():
            log.addHandler(handler := logging.StreamHandler())
            stack.callback(log.removeHandler, handler)
        file: Any = LogFile(path)
        stack.enter_context(redirect_stdout(file))
        stack.enter_context(redirect_stderr(file))
        yield

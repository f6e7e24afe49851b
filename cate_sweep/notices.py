"""Shows each warning once in a run, whether it is the package's own or a library's."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_OF_A_LIBRARY = re.compile(r"\w*Warning\b")


def without_numbers(text: str) -> str:
    """Returns a text's wording alone, which is the same where a warning recurs with other values."""
    return re.sub(r"-?\d[\d,.]*(e[-+]?\d+)?", "", text)


class OnceFilter(logging.Filter):
    """Drops a message that it has seen before. A library's warning is the same one whatever its numbers are."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        text = record.getMessage()
        key = without_numbers(text) if _OF_A_LIBRARY.match(text) else text
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Filters each of the package's loggers in the block. A parent's filter would miss its children's records."""
        with ExitStack() as stack:
            for name in list(logging.root.manager.loggerDict):
                if name.startswith("cate_sweep.") and self not in (logger := logging.getLogger(name)).filters:
                    logger.addFilter(self)
                    stack.callback(logger.removeFilter, self)
            yield


@contextmanager
def relayed_warnings(tell: Callable[[str], object]) -> Iterator[None]:
    """Gives `tell` one line for each distinct Python warning in the block, in place of printing the warning."""
    told: set[str] = set()

    def show(message: Warning | str, category: type[Warning], *place: Any, **stream: Any) -> None:
        first_line = str(message).strip().partition("\n")[0]
        text = f"{category.__name__}: {first_line.removesuffix(':')}"
        if (wording := without_numbers(text)) not in told:
            told.add(wording)
            tell(text)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
